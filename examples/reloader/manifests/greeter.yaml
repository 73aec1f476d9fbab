# Change the greeting, and watch `setpoint logs deployment/greeter -f`.
apiVersion: v1
kind: ConfigMap
metadata: {name: greeting}
data: {GREETING: hello}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: greeter
  labels: {example.com/reload: "true"}
spec:
  selector:
    matchLabels: {app: greeter}
  template:
    metadata:
      labels: {app: greeter}
    spec:
      containers:
        - name: greeter
          image: host
          command: [sh, -c, 'while echo "$GREETING"; do sleep 5; done']
          envFrom:
            - configMapRef: {name: greeting}
