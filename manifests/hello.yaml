# Two programs, of which the second starts when the first has run. While `setpoint run` is going, try this:
#
#   setpoint get apps             see them
#   setpoint restart hello        or `stop` and `start`
#   change GREETING and save      they run anew
#   add a program of your own     with `port`, `watch` or `envFile` if it needs them
apiVersion: setpoint.local/v1
kind: Stack
metadata:
  name: demo
spec:
  env:
    GREETING: Hello
  apps:
    prepare:
      command: echo "Getting ready to say $GREETING"
      once: true
    hello:
      command: while echo "$GREETING from $POD_IP"; do sleep 5; done
      replicas: 2
      after: [prepare]
