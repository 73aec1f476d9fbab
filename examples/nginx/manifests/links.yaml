# Try `curl -i http://127.0.0.1:8088/docs`, then add a Route and ask for that.
apiVersion: example.com/v1
kind: Gateway
metadata: {name: links}
spec: {port: 8088}
---
apiVersion: example.com/v1
kind: Route
metadata: {name: docs}
spec: {path: /docs, redirect: "https://docs.example.com/"}
