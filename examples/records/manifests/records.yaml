# Change or remove this Record, and ask the service: `curl http://127.0.0.1:8053/records/default/www`.
apiVersion: example.com/v1
kind: Record
metadata: {name: www}
spec: {value: 192.0.2.10}
