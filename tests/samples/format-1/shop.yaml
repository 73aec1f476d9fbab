# What the state beside this file was made from. Never change these files: add a folder for a new format.
apiVersion: v1
kind: ConfigMap
metadata: {name: shop}
data: {greeting: Hello}
---
apiVersion: v1
kind: Secret
metadata: {name: shop}
stringData: {password: sample}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  selector: {app: web}
  ports: [{port: 8080}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: web, command: [sleep, "1000"], envFrom: [{secretRef: {name: shop}}]}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      containers: [{name: db, command: [sleep, "1000"]}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: migrate}
spec:
  template:
    metadata: {annotations: {setpoint.local/simulate-after: 0s}}
    spec:
      restartPolicy: Never
      containers: [{name: migrate, command: ["true"]}]
---
apiVersion: setpoint.local/v1
kind: App
metadata: {name: worker}
spec:
  command: [sleep, "1000"]
  envFrom: [{configMapRef: {name: shop}}]
---
# This one is only in the write-ahead log.
apiVersion: v1
kind: ConfigMap
metadata: {name: late}
