# Two processes that each print a greeting every few seconds. While `setpoint run` is running, try this:
#
#   setpoint get pods                 see them
#   setpoint logs deployment/hello    read them
#   change `replicas` and save        processes start or stop
#   change GREETING and save          they are replaced one at a time
#   delete this file                  they go
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hello
spec:
  replicas: 2
  selector:
    matchLabels:
      app: hello
  template:
    metadata:
      labels:
        app: hello
    spec:
      containers:
        - name: hello
          image: host # A process of this machine, not a container.
          command: [sh, -c, 'while echo "$GREETING from $POD_IP"; do sleep 5; done']
          env:
            - name: GREETING
              value: Hello
