# A worker that runs all the time, a migration that runs once, and a report that runs every minute.
apiVersion: setpoint.local/v1
kind: App
metadata:
  name: worker
spec:
  command: [python3, app/stack.py, work]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
spec:
  template:
    spec:
      restartPolicy: OnFailure
      containers:
        - name: migrate
          image: host
          command: [python3, app/stack.py, migrate]
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: report
spec:
  schedule: "* * * * *"
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: report
              image: host
              command: [python3, app/stack.py, report]
