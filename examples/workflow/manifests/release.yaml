# Watch it with `setpoint get jobs -w`.
apiVersion: example.com/v1
kind: Workflow
metadata: {name: release}
spec:
  steps:
    - {name: build, run: echo building; sleep 2}
    - {name: test, run: echo testing; sleep 3, after: [build]}
    - {name: lint, run: echo linting; sleep 1, after: [build]}
    - {name: publish, run: echo publishing, after: [test, lint]}
