http:
  routers:
    web:
      rule: PathPrefix(`/`)
      service: web@http # Reeve names each service after its group
