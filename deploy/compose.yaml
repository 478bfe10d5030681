# One serve and two workers, on Temporal with PostgreSQL, and S3 storage. See docs/deployment.md.
# Secrets come from a file .env beside this one, which secrets.sh writes.
name: trellis

x-host: &host
  image: trellis
  pull_policy: never
  environment: &settings
    TRELLIS_TOKEN: ${TRELLIS_TOKEN:?run deploy/secrets.sh first}
    TRELLIS_TEMPORAL: temporal:7233
    TRELLIS_TEMPORAL_UI: http://127.0.0.1:8233
    TRELLIS_NAMESPACE: trellis
    TRELLIS_BLOBS: s3://trellis/blobs
    TRELLIS_S3_ENDPOINT: http://s3:8333
    TRELLIS_S3_ACCESS_KEY_ID: trellis
    TRELLIS_S3_SECRET_ACCESS_KEY: ${S3_SECRET:?run deploy/secrets.sh first}
  # Each host has a data directory of its own, and sees the others' for the sake of their worktrees.
  # PROJECT_DIR names your project's directory. Without it, the hosts serve the example.
  volumes: ["data:/data", "home:/home/trellis", "workspaces:/workspaces", "${PROJECT_DIR:-example}:/app"]
  # For the agents' keys and further settings.
  env_file: [{ path: hosts.env, required: false }]
  depends_on: [serve]
  cap_drop: [ALL]
  # For agents' sandboxes, add seccomp=unconfined, apparmor=unconfined and systempaths=unconfined. See docs/deployment.md.
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 30s
  restart: unless-stopped

services:
  serve:
    <<: *host
    build: { context: .., dockerfile: deploy/Dockerfile }
    command: [serve]
    depends_on:
      namespace: { condition: service_completed_successfully }
      bucket: { condition: service_completed_successfully }
    ports: ["127.0.0.1:7420:7420"]
    environment: { <<: *settings, TRELLIS_DATA: /data/serve }

  worker-1:
    <<: *host
    command: [worker]
    environment: { <<: *settings, TRELLIS_DATA: /data/worker-1 }

  worker-2:
    <<: *host
    command: [worker]
    environment: { <<: *settings, TRELLIS_DATA: /data/worker-2 }

  postgres:
    image: postgres:16
    environment:
      POSTGRES_USER: temporal
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run deploy/secrets.sh first}
    configs:
      - { source: databases, target: /docker-entrypoint-initdb.d/databases.sql }
    volumes: ["postgres:/var/lib/postgresql/data"]
    networks: [database]
    # Over TCP, which is closed while a new database is set up.
    healthcheck: { test: [CMD, pg_isready, -h, 127.0.0.1, -U, temporal], interval: 3s, retries: 60 }
    restart: unless-stopped

  schema:
    image: temporalio/admin-tools:1.30.1
    environment:
      SQL_PLUGIN: postgres12
      SQL_HOST: postgres
      SQL_PORT: "5432"
      SQL_USER: temporal
      SQL_PASSWORD: ${POSTGRES_PASSWORD}
    entrypoint: [sh, -euc]
    command:
      - |
        migrate() {
          temporal-sql-tool --db "$$1" setup-schema -v 0.0
          temporal-sql-tool --db "$$1" update-schema -d "/etc/temporal/schema/postgresql/v12/$$2/versioned"
        }
        migrate temporal temporal
        migrate temporal_visibility visibility
    networks: [database]
    depends_on:
      postgres: { condition: service_healthy }

  # Its port takes no token, so it is not published.
  temporal:
    image: temporalio/server:1.30.1
    environment:
      DB: postgres12
      DB_PORT: "5432"
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: temporal
      POSTGRES_PWD: ${POSTGRES_PASSWORD}
      BIND_ON_IP: 0.0.0.0
      TEMPORAL_BROADCAST_ADDRESS: 127.0.0.1
      DYNAMIC_CONFIG_FILE_PATH: /etc/temporal/tuning.yaml
    configs:
      - { source: tuning, target: /etc/temporal/tuning.yaml }
    networks: [default, database]
    depends_on:
      schema: { condition: service_completed_successfully }
    healthcheck: { test: [CMD, nc, -z, 127.0.0.1, "7233"], interval: 3s, retries: 60 }
    restart: unless-stopped

  # Temporal is the only record of runs, so they last as long as this retention.
  namespace:
    image: temporalio/admin-tools:1.30.1
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_NAMESPACE: trellis
    entrypoint: [sh, -euc]
    command:
      - |
        for _ in $$(seq 60); do
          temporal operator search-attribute list >/dev/null && exit
          temporal operator namespace create --namespace trellis --retention 3650d || sleep 2
        done
        exit 1
    depends_on:
      temporal: { condition: service_healthy }

  temporal-ui:
    image: temporalio/ui:2.34.0
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_DEFAULT_NAMESPACE: trellis
    ports: ["127.0.0.1:8233:8080"]
    depends_on:
      temporal: { condition: service_healthy }
    restart: unless-stopped

  # Its parts other than the S3 gateway ask for no key, so they listen on loopback.
  s3:
    image: chrislusf/seaweedfs:4.18
    command: [server, -dir=/data, -ip=127.0.0.1, -s3, -s3.ip.bind=0.0.0.0, -s3.port.iceberg=0, -volume.max=0, -master.volumeSizeLimitMB=1024]
    environment:
      AWS_ACCESS_KEY_ID: trellis
      AWS_SECRET_ACCESS_KEY: ${S3_SECRET}
    volumes: ["s3:/data"]
    healthcheck: { test: [CMD, wget, -qO, /dev/null, "http://127.0.0.1:8333/healthz"], interval: 3s, retries: 60 }
    restart: unless-stopped

  bucket:
    image: chrislusf/seaweedfs:4.18
    network_mode: service:s3
    entrypoint: [sh, -euc]
    command:
      - |
        ask() { echo "$$1" | weed shell -master=127.0.0.1:9333; }
        ask s3.bucket.list | grep -w trellis || ask 's3.bucket.create -name trellis'
    depends_on:
      s3: { condition: service_healthy }

configs:
  databases:
    content: CREATE DATABASE temporal_visibility;
  tuning:
    content: |
      history.transferProcessorMaxPollRPS: [{ value: 500 }]
      system.enableActivityEagerExecution: [{ value: true }]
      frontend.namespaceRPS.visibility: [{ value: 100 }]

networks:
  database: { internal: true }

volumes:
  data:
  example:
  home:
  postgres:
  s3:
  workspaces:
