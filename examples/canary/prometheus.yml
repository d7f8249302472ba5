global:
  scrape_interval: 1s
scrape_configs:
  - job_name: machines
    http_sd_configs:
      - url: http://127.0.0.1:17370/v1/discovery/prometheus
        refresh_interval: 1s
        authorization:
          type: Bearer # Prometheus 2 has no default for this here
          credentials_file: token
