# One service:   docker compose up
# Replicas:      VERMIS_TOKEN=… POSTGRES_PASSWORD=… docker compose --profile replicas up proxy
#
# The two secrets have no defaults. Compose would demand a required variable of every profile, so they may be
# empty here, and then PostgreSQL and the replicas refuse to start.
services:
  vermis:
    build: .
    restart: unless-stopped
    environment:
      # When empty, a token is generated, kept in the volume, and printed at each start.
      VERMIS_TOKEN: ${VERMIS_TOKEN:-}
    ports:
      - "127.0.0.1:8000:8000"
    volumes:
      - data:/data
    stop_grace_period: 60s

  postgres:
    profiles: [replicas]
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: vermis
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, since the server that sets up a new database answers only on its socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, vermis]
      interval: 2s
      retries: 30

  replica:
    profiles: [replicas]
    build: .
    restart: unless-stopped
    deploy:
      replicas: 3
    environment:
      VERMIS_STORE: postgresql://vermis@postgres/vermis
      VERMIS_TOKEN: ${VERMIS_TOKEN:-}
      PGPASSWORD: ${POSTGRES_PASSWORD:-}
    depends_on:
      postgres:
        condition: service_healthy
    stop_grace_period: 60s

  proxy:
    profiles: [replicas]
    image: nginx:1.28
    restart: unless-stopped
    ports:
      - "127.0.0.1:8080:8000"
    volumes:
      - ./deploy/nginx.conf:/etc/nginx/nginx.conf:ro
    depends_on:
      replica:
        condition: service_healthy

volumes:
  data:
  postgres:
