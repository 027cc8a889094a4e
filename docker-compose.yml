# The controller with its workers, Redis, Prometheus and Grafana. See docs/containers.md.
# Each password is made at first start, and kept in a volume.
name: replayforge

x-service: &service
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-health: &health
  interval: 5s
  timeout: 5s
  retries: 6
  start_period: 60s

services:
  controller:
    <<: *service
    build:
      context: .
      args:
        EXTRAS: ${EXTRAS:-}
    init: true # reaps the workers' orphans
    read_only: true
    entrypoint:
      - sh
      - -ec
      - |
        password=$$(cat /run/redis/password)
        export REPLAYFORGE_REDIS_URL="redis://:$$password@redis:6379"
        exec replayforge "$$@"
      - replayforge
    command: [serve, --host, 0.0.0.0, --port, "8000"]
    environment:
      HOME: /tmp
      REPLAYFORGE_ALLOW_CODE: ${REPLAYFORGE_ALLOW_CODE:-false}
      REPLAYFORGE_ALLOWED_MODULES: ${REPLAYFORGE_ALLOWED_MODULES:-}
      REPLAYFORGE_METRICS_TOKEN_FILE: /run/metrics/token
      REPLAYFORGE_REDIS_ON_THIS_MACHINE: "true"
    ports: ["127.0.0.1:8000:8000"]
    volumes:
      - data:/data
      - redis:/run/redis:ro
      - metrics-token:/run/metrics:ro
      - /tmp # not a tmpfs: datasets of several GiB are unpacked there
    depends_on:
      redis: {condition: service_healthy}
      passwords: {condition: service_completed_successfully}
    stop_grace_period: 90s # runs get 60 s to checkpoint
    healthcheck:
      <<: *health
      test:
        - CMD
        - python
        - -c
        - |
          from http.client import HTTPConnection
          connection = HTTPConnection("127.0.0.1:8000")
          connection.request("GET", "/readyz")
          raise SystemExit(connection.getresponse().status != 200)

  redis:
    <<: *service
    image: docker.io/valkey/valkey:9.1.0
    user: valkey
    read_only: true
    working_dir: /data
    entrypoint:
      - sh
      - -ec
      - |
        test -s password || head -c 30 /dev/urandom | base64 | tr +/ xy > password
        exec valkey-server - "$$@" <<END
        requirepass $$(cat password)
        END
      - valkey-server
    command: --maxmemory ${REDIS_MAXMEMORY:-2gb} --maxmemory-policy noeviction --save "" --appendonly no
    volumes: [redis:/data]
    healthcheck:
      <<: *health
      test: [CMD-SHELL, "REDISCLI_AUTH=$$(cat password) valkey-cli -e ping"]

  # Creates the token that Prometheus scrapes with, and the password for querying Prometheus.
  passwords:
    <<: *service
    restart: "no"
    image: docker.io/valkey/valkey:9.1.0 # for Debian's Perl, which can hash with bcrypt
    network_mode: none
    read_only: true
    entrypoint:
      - sh
      - -ec
      - |
        umask 022 # each service reads these files as a different user
        random() { head -c 30 /dev/urandom | base64 | tr +/ xy; }
        test -s /run/metrics/token || random > /run/metrics/token
        cd /run/prometheus
        test -s password || random > password
        salt='$$2b$$10$$'$$(random | cut -c 1-21).
        hash=$$(SALT=$$salt perl -nle 'print crypt $$_, $$ENV{SALT}' password)
        echo "basic_auth_users: {admin: '$$hash'}" > web.new
        mv web.new web.yml
    volumes:
      - metrics-token:/run/metrics
      - prometheus-password:/run/prometheus

  prometheus:
    <<: *service
    image: docker.io/prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.config.file=/run/prometheus/web.yml
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./compose/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./helm/alerts.yaml:/etc/prometheus/alerts.yaml:ro
      - metrics-token:/run/metrics:ro
      - prometheus-password:/run/prometheus:ro
      - prometheus:/prometheus
    depends_on:
      passwords: {condition: service_completed_successfully}
    healthcheck:
      <<: *health
      # Expects a 401: the check sends no password, since anyone can read a command line.
      test: [CMD-SHELL, "wget -O /dev/null http://127.0.0.1:9090/-/ready 2>&1 | grep -q '401 Unauthorized'"]

  grafana:
    <<: *service
    image: docker.io/grafana/grafana:11.6.5
    entrypoint:
      - sh
      - -ec
      - |
        file=$$GF_SECURITY_ADMIN_PASSWORD__FILE
        test -s "$$file" || (umask 077; head -c 30 /dev/urandom | base64 | tr +/ xy > "$$file")
        PROMETHEUS_PASSWORD=$$(cat /run/prometheus/password)
        export PROMETHEUS_PASSWORD
        exec /run.sh
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /var/lib/grafana/password
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./compose/grafana-datasource.yml:/etc/grafana/provisioning/datasources/replayforge.yml:ro
      - ./compose/grafana-dashboards.yml:/etc/grafana/provisioning/dashboards/replayforge.yml:ro
      - ./helm/dashboards:/etc/grafana/dashboards:ro
      - prometheus-password:/run/prometheus:ro
      - grafana:/var/lib/grafana
    depends_on: [prometheus]
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]

volumes:
  data:
  redis:
  metrics-token:
  prometheus-password:
  prometheus:
  grafana:
