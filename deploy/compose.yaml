# A relay behind Caddy, which gets and renews its certificate. Both variables go in deploy/.env.
name: countersign

services:
  relay:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    environment:
      COUNTERSIGN_RELAY_SECRET: ${COUNTERSIGN_RELAY_SECRET:?set it to a long random secret}
    volumes:
      - mailbox:/data
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    restart: unless-stopped

  caddy:
    image: caddy:2
    command: caddy reverse-proxy --from ${RELAY_HOST:?set it to the DNS name of this server} --to relay:7465
    ports: ["80:80", "443:443"]
    volumes:
      - certificates:/data
    depends_on: [relay]
    restart: unless-stopped

volumes:
  mailbox:
  certificates:
