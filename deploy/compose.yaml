# An agent, sint and one HTTP server. docs/deploy.md makes ./site, ./keys and ./agent.token.
#
#   agent ── front ── sint ── back ── tools
#                      └── admin ── approvers
#
# The agent shares no network with the server, and `front` has no route out.
name: sint

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  init: true

x-sint: &sint
  <<: *confined
  image: sint
  pull_policy: never
  environment:
    SINT_PATHS__KEYS: /run/secrets
    SINT_MCP__TLS_CERT: /run/secrets/tls.crt
    SINT_MCP__TLS_KEY: /run/secrets/tls.key
    SINT_ADMIN__TLS_CERT: /run/secrets/tls.crt
    SINT_ADMIN__TLS_KEY: /run/secrets/tls.key
  secrets: [issuer.key, ledger.key, tls.crt, tls.key]
  depends_on: [tools]

services:
  sint:
    <<: *sint
    restart: unless-stopped
    networks: [front, back, admin]
    ports: ["7468:7468"]
    volumes:
      - ./site:/etc/sint:ro
      - state:/var/lib/sint
    healthcheck:
      test: [CMD, sint, health]
      interval: 10s
      timeout: 5s
      start_period: 2m
    # Longer than `limits.drain`.
    stop_grace_period: 35s

  # For the commands that write the config or a lock: docker compose run --rm edit seal tools
  edit:
    <<: *sint
    profiles: [edit]
    command: [--help]
    networks: [back]
    volumes:
      - ./site:/etc/sint
      - state:/var/lib/sint

  # Your server, on port 8000. Give its credentials to it alone, and publish no port.
  tools:
    <<: *confined
    image: ${SERVER_IMAGE:?name the image of your MCP server}
    restart: unless-stopped
    networks: [back]
    tmpfs: [/tmp]

  # Your agent. Rename the variables to those that it reads.
  agent:
    <<: *confined
    image: ${AGENT_IMAGE:?name the image of your agent}
    networks: [front]
    tmpfs: [/tmp]
    environment:
      MCP_URL: https://sint:7467/mcp/tools
      MCP_TOKEN_FILE: /run/secrets/agent.token
      MCP_CA_FILE: /run/secrets/tls.crt
    secrets: [agent.token, tls.crt]
    depends_on:
      sint:
        condition: service_healthy

networks:
  front:
    internal: true
  back:
    internal: true
  admin:

volumes:
  state:

secrets:
  issuer.key:
    file: keys/issuer.key
  ledger.key:
    file: keys/ledger.key
  tls.crt:
    file: keys/tls.crt
  tls.key:
    file: keys/tls.key
  agent.token:
    file: agent.token
