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
    scheme: https
    # tls_config: { ca_file: ca.pem } # The hosts' --tls-ca, unless the system trusts their certificates.
    relabel_configs:
      # The token goes over plain HTTP only to this computer. Remove this if the host here has TLS.
      - source_labels: [__address__]
        regex: (127\.0\.0\.1|localhost):\d+
        target_label: __scheme__
        replacement: http
    static_configs:
      - targets: ["127.0.0.1:7370"]
