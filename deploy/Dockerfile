# The relay. From the top of the repository: docker build -f deploy/Dockerfile -t countersign .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked -p countersign

FROM debian:bookworm-slim
# The roots are for a database that speaks TLS.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /source/target/release/countersign /usr/local/bin/
RUN install -d -o 65532 -g 65532 -m 700 /data
USER 65532:65532
ENV COUNTERSIGN_HOME=/data
VOLUME /data
EXPOSE 7465
ENTRYPOINT ["countersign"]
CMD ["relay", "--listen", "0.0.0.0:7465"]
