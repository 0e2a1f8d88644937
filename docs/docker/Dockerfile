# PostgreSQL with Vector preloaded.  From the top of the repository:
#   docker build -f docs/docker/Dockerfile --build-arg PG_MAJOR=18 -t vector-webhooks .
ARG PG_MAJOR=17
ARG POSTGRES_IMAGE=postgres:${PG_MAJOR}-bookworm

FROM ${POSTGRES_IMAGE} AS build
WORKDIR /source
COPY docs/docker/steps.sh docs/docker/
RUN docs/docker/steps.sh build-packages
COPY . .
RUN docs/docker/steps.sh build /staged

FROM ${POSTGRES_IMAGE}
COPY docs/docker/steps.sh /docker-entrypoint-initdb.d/10-vector.sh
RUN /docker-entrypoint-initdb.d/10-vector.sh run-packages && /docker-entrypoint-initdb.d/10-vector.sh preload
COPY --from=build /staged/usr /usr
