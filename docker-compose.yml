# A demo on one machine, without authentication. Every port is on loopback only.

x-streamer: &streamer
  build: .
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  environment:
    STREAMER_BOOTSTRAP_SERVERS: kafka:19092
    STREAMER_WATCH: shop.*

x-probe: &probe
  interval: 10s
  timeout: 10s
  retries: 6
  start_period: 120s

services:
  kafka:
    image: apache/kafka:4.1.1
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,DOCKER://:19092,CONTROLLER://localhost:19093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,DOCKER://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,DOCKER:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: DOCKER
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:19093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    healthcheck:
      <<: *probe
      test: /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092 --list

  # Creates the topic `events`, and feeds it a history and then live series with faults.
  demo:
    <<: *streamer
    command: [demo, --bootstrap-servers, "kafka:19092", --live]
    depends_on:
      kafka: {condition: service_healthy}
    healthcheck:
      <<: *probe
      test: [CMD, streamer, check]
      interval: 20s
      timeout: 30s

  streamer:
    <<: *streamer
    command: [run]
    ports: ["127.0.0.1:9464:9464"]
    stop_grace_period: 2m  # a clean stop writes a checkpoint
    depends_on:
      demo: {condition: service_healthy}
    healthcheck:
      <<: *probe
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9464/readyz')"]

  forward:
    <<: *streamer
    command: [forward, --alertmanager-url, "http://alertmanager:9093", --forward-export-summaries]
    depends_on:
      streamer: {condition: service_healthy}
      alertmanager: {condition: service_healthy}
    healthcheck:
      <<: *probe
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9465/readyz')"]

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./config/prometheus:/etc/prometheus:ro"]
    healthcheck:
      <<: *probe
      test: wget -q -O /dev/null http://127.0.0.1:9090/-/ready

  alertmanager:
    image: prom/alertmanager:v0.28.1
    restart: unless-stopped
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --cluster.listen-address=
    ports: ["127.0.0.1:9093:9093"]
    volumes: ["./config/alertmanager:/etc/alertmanager:ro"]
    healthcheck:
      <<: *probe
      test: wget -q -O /dev/null http://127.0.0.1:9093/-/ready

  grafana:
    image: grafana/grafana:12.1.1
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./config/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./config/grafana/dashboards:/etc/grafana/dashboards:ro
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"  # as a viewer
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/streamer.json
    depends_on:
      prometheus: {condition: service_healthy}
    healthcheck:
      <<: *probe
      test: wget -q -O /dev/null http://127.0.0.1:3000/api/health

volumes:
  kafka:
