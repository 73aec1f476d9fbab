apiVersion: setpoint.local/v1
kind: Stack
metadata: {name: shop}
spec:
  envFile: [.env, {path: .env.local, required: false}]
  apps:
    db:
      command: test -f "$DATA/pg/PG_VERSION" || initdb -U shop -A trust "$DATA/pg"; exec postgres -D "$DATA/pg" -k "" -h $HOST -p $PORT
      port: 5432
      data: true
      stopSignal: SIGINT
      health: {command: pg_isready -h $HOST -p $PORT -U shop -d postgres}
    redis: {command: redis-server --bind $HOST --port $PORT --save "", port: 6379}
    migrate: {command: python3 api/migrate.py, once: true, after: [db], watch: [migrations]}
    api: {command: python3 api/main.py, port: 8000, health: /api/health, after: [migrate, redis], watch: ["api/*.py"]}
    worker: {command: python3 api/worker.py, after: [migrate, redis], watch: ["api/*.py"]}
    web: {command: node_modules/.bin/vite --host $HOST --port $PORT, workingDir: web, port: 5173, strategy: Recreate}
    report: {command: python3 api/report.py, schedule: "0 3 * * *", after: [migrate]}
