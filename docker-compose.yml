# The local stack. For your own log, put it in ./data and run: LOG=/data/events.csv docker-compose up
services:
  redis:
    image: redis:7.4-alpine
    command: [redis-server, --appendonly, "yes", --maxmemory-policy, noeviction]
    volumes: [redis:/data]
    restart: unless-stopped
    healthcheck:
      test: [CMD, redis-cli, -e, ping]
      interval: 2s
      retries: 60

  nownext:
    build: {context: ., dockerfile: docker/Dockerfile, target: train}
    command: [up, --or-demo, --dir, /models, --journal, /journal, --store, "redis://redis:6379"]
    environment:
      NOWNEXT_LOG: ${LOG:-}
      NOWNEXT_ITEMS: ${ITEMS:-}
      NOWNEXT_HOST: 0.0.0.0
      NOWNEXT_PORT: "8000"
      # The port is published on 127.0.0.1 alone. Keys are still required once they are set.
      NOWNEXT_NO_AUTH: "true"
      # Without keys, other host names are refused: a web page can point its own name at 127.0.0.1.
      NOWNEXT_ALLOW_HOST: nownext host.docker.internal ${NOWNEXT_ALLOW_HOST:-}
      NOWNEXT_ALLOW_ORIGIN: ${NOWNEXT_ALLOW_ORIGIN:-}
      NOWNEXT_API_KEY: ${NOWNEXT_API_KEY:-}
      NOWNEXT_ADMIN_KEY: ${NOWNEXT_ADMIN_KEY:-}
      NOWNEXT_PUBLIC_KEY: ${NOWNEXT_PUBLIC_KEY:-}
      NOWNEXT_USER_SECRET: ${NOWNEXT_USER_SECRET:-}
      NOWNEXT_PUBLIC_FIELDS: ${NOWNEXT_PUBLIC_FIELDS:-}
      NOWNEXT_PUBLIC_RATE: ${NOWNEXT_PUBLIC_RATE:-}
      NOWNEXT_TRUSTED_PROXIES: ${NOWNEXT_TRUSTED_PROXIES:-}
    ports: ["127.0.0.1:8000:8000"]
    volumes: [models:/models, journal:/journal, large-files:/var/tmp, ./data:/data:ro]
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    stop_grace_period: 60s
    depends_on:
      redis: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/readyz')"]
      interval: 2s
      retries: 60
      start_period: 1h # The first start loads your log, or trains the demo's models.

  prometheus:
    image: prom/prometheus:v2.53.0
    command: [--config.file=/etc/prometheus/prometheus.yml, --storage.tsdb.path=/prometheus]
    ports: ["127.0.0.1:9090:9090"]
    volumes: [./docker/prometheus:/etc/prometheus:ro, prometheus:/prometheus]
    restart: unless-stopped
    depends_on:
      nownext: {condition: service_healthy}
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:9090/-/ready"]
      interval: 2s
      retries: 60

  grafana:
    image: grafana/grafana:11.6.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /dashboards/nownext.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
    ports: ["127.0.0.1:3000:3000"]
    volumes: [./docker/grafana/provisioning:/etc/grafana/provisioning:ro, ./docker/grafana/dashboards:/dashboards:ro]
    restart: unless-stopped
    depends_on:
      prometheus: {condition: service_healthy}

volumes:
  redis:
  models:
  journal:
  large-files: # Temporary ones, of a long log. /tmp is memory.
  prometheus:
