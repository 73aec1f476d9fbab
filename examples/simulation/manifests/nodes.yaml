apiVersion: v1
kind: Node
metadata:
  name: node-a
  # To see this Node die and its Pods move, uncomment the next line.
  # annotations: {setpoint.local/simulate: failed}
---
apiVersion: v1
kind: Node
metadata: {name: node-b}
---
apiVersion: v1
kind: Node
metadata: {name: node-c}
