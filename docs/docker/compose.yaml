# A Vector server that relays for one application database.  See docs/managed.md.
services:
  vector:
    build:
      context: ../..
      dockerfile: docs/docker/Dockerfile
      args:
        PG_MAJOR: ${PG_MAJOR:-17}
    environment:
      # The image keeps its data in one place up to 17 and in another from 18.  This one holds for all, and a server
      # refuses to start on another major version's data, instead of starting empty beside it.
      PGDATA: /var/lib/vector
      POSTGRES_DB: webhooks
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for the Vector server}
      VECTOR_RELAY_CONNECTION: ${VECTOR_RELAY_CONNECTION:?give the connection string of the application database}
    ports:
      - 127.0.0.1:5433:5432
    volumes:
      - data:/var/lib/vector
    # Requests in flight get vector.request_timeout to finish.
    stop_grace_period: 30s
    restart: unless-stopped
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=postgres]

volumes:
  data:
