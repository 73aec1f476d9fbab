# Run this with `setpoint run --runtime simulated`. Then take the team away, or set the image's tag to `latest`.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
  labels: {team: retail}
spec:
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop, logs: shipped}
    spec:
      containers:
        - name: web
          image: registry.example/shop:1.4
