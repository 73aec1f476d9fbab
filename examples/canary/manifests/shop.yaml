# Change the word to see a promotion, or the command to `exit 1` to see a rollback: `setpoint get canary -w`.
apiVersion: example.com/v1
kind: Canary
metadata: {name: shop}
spec:
  replicas: 3
  soak: 20s
  template:
    spec:
      containers:
        - name: shop
          image: host
          command: [sh, -c, while echo open; do sleep 5; done]
