# The image that `setpoint bundle` deploys: podman build --tag setpoint:0.1.0 .

FROM rust:1-trixie AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --profile dist

FROM debian:trixie-slim
# CronJobs and scripts name time zones.
RUN apt-get update && apt-get install --yes --no-install-recommends tzdata && rm -rf /var/lib/apt/lists
COPY --from=build /source/target/dist/setpoint /usr/local/bin/setpoint
USER 65534
ENTRYPOINT ["setpoint"]
CMD ["run", "--cluster", "--listen", "0.0.0.0:8080"]
