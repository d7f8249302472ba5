# Runs a host on each manager of a Swarm, with the store in the Swarm's own Raft log.
# docs/install.md has the steps, which make the four secrets.
version: "3.8"

services:
  host:
    image: ${REEVE_IMAGE:-reeve:latest}
    environment:
      REEVE_COORDINATOR: swarm
      # Each host advertises its node's address in the Swarm.
      REEVE_LISTEN: 0.0.0.0:7370
      REEVE_TOKEN_FILE: /etc/reeve/token
      REEVE_TLS_CERT: /etc/reeve/host.pem
      REEVE_TLS_KEY: /etc/reeve/host.key
      REEVE_TLS_CA: /etc/reeve/ca.pem
      # A secret that you add without a `target` is {{reeve.secret.NAME}}.
      REEVE_SECRET_DIR: /run/secrets
      # For commands that `docker exec` runs.
      REEVE_URL: https://127.0.0.1:7370
    secrets:
      - { source: reeve-token, target: /etc/reeve/token, mode: 0400 }
      - { source: reeve-cert, target: /etc/reeve/host.pem }
      - { source: reeve-key, target: /etc/reeve/host.key, mode: 0400 }
      - { source: reeve-ca, target: /etc/reeve/ca.pem }
    volumes:
      - /var/run/docker.sock:/var/run/docker.sock
      - state:/var/lib/reeve
    # On the node's network, a host reaches its peers and probes machines whatever happens to an overlay.
    networks: [node]
    stop_grace_period: 30s
    deploy:
      mode: global
      placement:
        constraints: [node.role == manager]
      update_config: { parallelism: 1, delay: 15s }

networks:
  node: { external: true, name: host }

volumes:
  state:

secrets:
  reeve-token: { external: true }
  reeve-cert: { external: true }
  reeve-key: { external: true }
  reeve-ca: { external: true }
