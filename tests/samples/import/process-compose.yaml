version: "0.5"
name: shop
log_level: info
log_location: ./pc.log
log_length: 3000
log_format: json
log_configuration: {disable_json: true}
is_strict: true
is_tui_disabled: true
ordered_shutdown: true
disable_env_expansion: false
extends: base.yaml
env_cmds: {TODAY: date}
shell: {shell_command: bash, shell_argument: -c, elevated_shell_command: sudo, elevated_shell_argument: -S}
vars: {GREETING: hello, VERSION: 1.10}
environment:
  - LOGIN=${SHOP}:${PASSWORD}
x-idle: &idle
  command: exec sleep 600
processes:
  site:
    description: The pages
    namespace: front
    command: exec python3 -m http.server --bind 127.0.0.1 {{.PORT}}
    vars: {PORT: 18080}
    working_dir: ./site
    readiness_probe:
      http_get: {host: 127.0.0.1, scheme: http, path: index.html, port: "{{.PORT}}", headers: {A: b}, status_code: 200}
      initial_delay_seconds: 1
      period_seconds: 2
      timeout_seconds: 3
      success_threshold: 1
      failure_threshold: 3
    liveness_probe: {exec: {command: "true"}}
    availability: {restart: always, backoff_seconds: 2, max_restarts: 5}
    shutdown: {signal: 2, timeout_seconds: 10, parent_only: true, command: "true"}
    watch:
      paths: [{path: ., include: ["*.html"], exclude: [drafts/**]}]
      debounce: 1s
      cascade: true
  seed:
    command: |
      text="seeded {{.VERSION}} {{ .GREETING }}"
      echo "$$text $LOGIN $LITERAL $EXTRA" >>story
    environment:
      - LITERAL=$$(no)
    env_file: extra.env
    depends_on:
      site: {condition: process_healthy}
    availability: {restart: exit_on_failure, exit_on_end: false, exit_on_skipped: true}
  needs_bash:
    command: "[[ $$$$ -gt 1 ]] && echo bash >>story"
    depends_on:
      seed: {condition: process_completed_successfully}
    is_dotenv_disabled: true
  words:
    entrypoint: [sh, -c, 'echo "$$0" >>story; exec sleep 600', two words]
    depends_on:
      needs_bash: {condition: process_completed}
      idle: {condition: process_log_ready}
      by-hand: {}
    readiness_probe: {exec: {command: test -e story, working_dir: .}}
    is_tty: true
  idle:
    <<: *idle
    replicas: 2
    ready_log_line: ready
    log_location: idle.log
    disable_ansi_colors: true
    launch_timeout_seconds: 2
    is_interactive: true
  by-hand: {<<: *idle, disabled: true, is_daemon: true, is_elevated: true}
  console: {command: "echo {{if .A}}a{{end}}", is_foreground: true}
  nightly: {command: "true", schedule: {cron: 0 3 * * *, timezone: UTC, run_on_start: true, max_concurrent: 1}}
  often: {command: "true", schedule: {interval: 7h}}
