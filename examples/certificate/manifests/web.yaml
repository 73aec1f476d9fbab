# Set the lifetime to 30s, and watch `openssl x509 -noout -dates -in tls/web.crt` change.
apiVersion: example.com/v1
kind: Certificate
metadata: {name: web}
spec:
  names: [web.localhost, 127.0.0.1]
  lifetime: 90d
---
apiVersion: setpoint.local/v1
kind: File
metadata: {name: web-certificate}
spec: {path: tls/web.crt, secret: {name: web, key: tls.crt}}
---
apiVersion: setpoint.local/v1
kind: File
metadata: {name: web-key}
spec: {path: tls/web.key, secret: {name: web, key: tls.key}}
