version: "3.9"
name: shop
include: [other.yaml]
x-limits: &limits
  restart: unless-stopped
  mem_limit: 512m
  cpus: 0.5
services:
  db:
    <<: *limits
    image: postgres:${PG_VERSION}
    environment:
      POSTGRES_PASSWORD: ${PASSWORD:?needed}
      POSTGRES_DB: ${DATABASE:-shop}
      FSYNC: off
      RATE: 1.10
    volumes:
      - db_data:/var/lib/postgresql/data
      - ./init.sql:/docker-entrypoint-initdb.d/init.sql:ro,z
    healthcheck:
      test: ["CMD-SHELL", "pg_isready -d $$POSTGRES_DB -U '${SHOP}'"]
      interval: 5s
      timeout: 3s
      retries: 5
      start_period: 10s
      start_interval: 1s
    stop_signal: SIGINT
    stop_grace_period: 1m30s
  cache:
    image: redis:7
    command: redis-server --save "" --requirepass ${PASSWORD}
    healthcheck: {test: [CMD, redis-cli, -a, "${PASSWORD}", ping]}
  migrate:
    build: .
    entrypoint: [sh, -c]
    command: ["echo $$(date) $$$$"]
    expose: [1234]
    restart: "no"
    depends_on: {db: {condition: service_healthy, restart: true}}
  api:
    build:
      context: ./api
      dockerfile: Dockerfile.dev
      target: dev
      args: {SHOP: "the ${SHOP}", TOKEN: null}
      cache_from: [api]
    working_dir: /srv
    env_file: [.env, {path: local.env, required: false, format: raw}, missing.env]
    environment: [PASSWORD, UNSET, "SEARCH=http://search:7700/v1"]
    ports:
      - 8080:80
      - 127.0.0.1:9000-9001:9000-9001
      - 53:53/udp
      - {name: metrics, target: 9100, published: "9100", host_ip: 127.0.0.1, protocol: tcp, mode: host}
    volumes:
      - {type: bind, source: api, target: /srv, read_only: true, bind: {create_host_path: true}}
      - {type: tmpfs, target: /scratch}
      - /srv/node_modules
    depends_on:
      migrate: {condition: service_completed_successfully}
      cache: {condition: service_started, required: false}
    links: ["search:finder"]
    healthcheck: {test: [CMD, curl, -f, "http://localhost/"]}
    deploy:
      replicas: 2
      resources: {limits: {cpus: "1.5", memory: 1gb, pids: 9}, reservations: {memory: 20M}}
      mode: replicated
      restart_policy: {condition: any}
    tty: true
    stdin_open: true
  search: {image: example/search, healthcheck: {disable: true}, scale: 1}
  search_two:
    extends: {service: search}
    profiles: [large]
    depends_on: [search, elsewhere]
  elsewhere: {extends: {file: other.yaml, service: a}}
  unusual:
    image: example/unusual
    annotations: {a: b}
    attach: false
    blkio_config: {weight: 300}
    cap_add: [NET_ADMIN]
    cap_drop: [ALL]
    cgroup: host
    cgroup_parent: a
    configs: [a]
    container_name: a
    cpu_count: 1
    cpu_percent: 1
    cpu_period: 1
    cpu_quota: 1
    cpu_rt_period: 1
    cpu_rt_runtime: 1
    cpu_shares: 1
    cpuset: "0"
    credential_spec: {file: a}
    develop: {watch: [{path: ., action: rebuild}]}
    device_cgroup_rules: ["c 1:3 mr"]
    devices: [/dev/null]
    dns: 127.0.0.1
    dns_opt: [a]
    dns_search: a
    domainname: a
    external_links: [a]
    extra_hosts: ["a=127.0.0.1"]
    gpus: all
    group_add: [mail]
    hostname: a
    init: true
    ipc: shareable
    isolation: default
    label_file: a
    labels: {a: b}
    logging: {driver: none}
    mac_address: 02:00:00:00:00:01
    mem_reservation: 1m
    mem_swappiness: 1
    memswap_limit: 1g
    models: [a]
    network_mode: host
    networks: [a]
    oom_kill_disable: true
    oom_score_adj: 1
    pid: host
    pids_limit: 1
    platform: linux/amd64
    post_start: [{command: a}]
    pre_stop: [{command: a}]
    privileged: true
    provider: {type: a}
    pull_policy: always
    read_only: true
    runtime: runc
    secrets: [a]
    security_opt: [a]
    shm_size: 1g
    stop_signal: SIGRTMIN+3
    storage_opt: {size: 1G}
    sysctls: {a: 1}
    tmpfs: /run
    ulimits: {nproc: 1}
    use_api_socket: true
    user: "1000"
    userns_mode: host
    uts: host
    volumes_from: [db]
volumes:
  db_data:
  shared: {external: true}
networks: {a: {}}
configs: {a: {file: a}}
secrets: {a: {file: a}}
models: {a: {model: a}}
