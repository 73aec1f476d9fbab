# The database. Its files are in a claim, which outlives the Pod and the daemon.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: redis
spec:
  serviceName: redis
  selector:
    matchLabels: { app: redis }
  template:
    metadata:
      labels: { app: redis }
    spec:
      containers:
        - name: redis
          image: host
          command: [redis-server, --bind, $(HOST), --port, $(PORT), --dir, $(VOLUME_DATA), --appendonly, "yes"]
          ports:
            - containerPort: 6379
          volumeMounts:
            - { name: data, mountPath: /data }
          readinessProbe:
            exec:
              command: [sh, -c, 'redis-cli -h "$HOST" ping | grep -q PONG']
            periodSeconds: 1
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 1Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: redis
spec:
  selector: { app: redis }
  ports:
    - port: 6379
