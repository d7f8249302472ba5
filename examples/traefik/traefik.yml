global:
  checkNewVersion: false
  sendAnonymousUsage: false
entryPoints:
  web:
    address: 127.0.0.1:18080
providers:
  file:
    filename: routes.yml
  http:
    # Any host answers, and asks the leader.
    endpoint: http://127.0.0.1:17371/v1/discovery/traefik?group=web
    headers:
      Authorization: Bearer TOKEN
