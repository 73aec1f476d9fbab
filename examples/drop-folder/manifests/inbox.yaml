# Try `mkdir inbox; seq 100 > inbox/a.txt`, and look at `setpoint get jobs` and counts.log.
apiVersion: example.com/v1
kind: DropFolder
metadata: {name: count}
spec:
  folder: inbox
  pattern: "*.txt"
  command: wc -l "$1" >> counts.log
