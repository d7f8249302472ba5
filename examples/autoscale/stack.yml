# docker stack deploy --compose-file stack.yml batch
version: "3.8"

services:
  worker:
    image: busybox
    command: ["sleep", "86400"]
    init: true
    deploy:
      replicas: 3
      endpoint_mode: dnsrr
      # These tasks run to an end. That makes them jobs, which no drain stops.
      restart_policy:
        condition: on-failure
      placement:
        constraints:
          # Keeps these tasks off parked nodes, and off new ones until Reeve has labelled them.
          - node.labels.reeve.ready==true
      resources:
        # Without reservations, every task fits on the first node and no other is launched.
        reservations:
          cpus: "1"
          memory: 512M

  # It has no such constraint, so it stays up on parked nodes, and so does its network.
  monitor:
    image: busybox
    command: ["sleep", "86400"]
    init: true
    deploy:
      mode: global
      endpoint_mode: dnsrr
