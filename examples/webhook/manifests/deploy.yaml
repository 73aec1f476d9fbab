# `setpoint get hooks` shows the URL. Then:
#   body='{"ref":"main"}'; signature=$(printf %s "$body" | openssl dgst -sha256 -hmac change-me -r | cut -d' ' -f1)
#   curl -d "$body" -H "X-Hub-Signature-256: sha256=$signature" -H "X-GitHub-Delivery: 1" URL
apiVersion: example.com/v1
kind: Hook
metadata: {name: deploy}
spec:
  secret: deploy-hook
  command: echo "deploying $1" >> deploys.log
---
apiVersion: v1
kind: Secret
metadata: {name: deploy-hook}
stringData: {token: change-me}
