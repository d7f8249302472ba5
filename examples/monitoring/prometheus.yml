# Put your hosts in `targets`, and the read-only token in the file `read-token` beside this one.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: reeve # One job for each cluster: the alerts tell clusters apart by it.
    authorization:
      credentials_file: read-token
    static_configs:
      - targets: ["127.0.0.1:7370"]
