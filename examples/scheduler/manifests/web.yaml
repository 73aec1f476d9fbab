# Run it with `--runtime simulated`, watch `setpoint get pods -o wide`, and change the replicas.
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 3
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      schedulerName: cheapest
      containers: [{name: web, image: "web:1"}]
