apiVersion: v1
kind: Secret
metadata:
  name: registry
  annotations: {example.com/copy-to: registry=wanted}
stringData: {password: not-a-real-one}
---
apiVersion: v1
kind: Namespace
metadata:
  name: red
  labels: {registry: wanted}
---
# Give this one the label too, and watch `setpoint get secrets -A -w`.
apiVersion: v1
kind: Namespace
metadata: {name: blue}
