# promtool test rules alerts.test.yml
rule_files:
  - alerts.yml

evaluation_interval: 1m

tests:
  - name: a change of leader is no alert, but a cluster without one is, also when no host answers
    interval: 1m
    input_series:
      - { series: 'up{job="reeve", instance="a"}', values: 1x9 0x20 }
      - { series: 'up{job="reeve", instance="b"}', values: 1x19 0x10 }
      - { series: 'reeve_leader{job="reeve", instance="a"}', values: 1x4 0x4 stale }
      - { series: 'reeve_leader{job="reeve", instance="b"}', values: 0x5 1x5 0x7 stale }
      - { series: 'up{job="reeve-staging", instance="c"}', values: 1x30 }
      - { series: 'reeve_leader{job="reeve-staging", instance="c"}', values: 1x30 }
      - { series: 'up{job="node", instance="a"}', values: 1x30 }
    alert_rule_test:
      - { eval_time: 5m, alertname: ReeveHasNoLeader }
      - { eval_time: 11m, alertname: ReeveHasNoLeader }
      - eval_time: 14m
        alertname: ReeveHasNoLeader
        exp_alerts: &no-leader
          - exp_labels: { job: reeve, severity: critical }
            exp_annotations:
              summary: "No host of reeve leads, so lost machines are not replaced."
              action: "Run `reeve doctor` on a host."
      - { eval_time: 29m, alertname: ReeveHasNoLeader, exp_alerts: *no-leader }

  - name: a group that is not managed fires, but not for one failed listing
    interval: 1m
    input_series:
      - { series: 'reeve_group_managed{job="reeve", instance="a", group="web"}', values: 1 0 1 0x3 1 }
    alert_rule_test:
      - { eval_time: 1m, alertname: ReeveGroupNotManaged }
      - eval_time: 5m
        alertname: ReeveGroupNotManaged
        exp_alerts:
          - exp_labels: { job: reeve, group: web, severity: critical }
            exp_annotations:
              summary: "The group web is not managed, so its lost machines are not replaced."
              action: "`reeve status --check` gives the cause."
      - { eval_time: 7m, alertname: ReeveGroupNotManaged }

  - name: a group that stays short fires
    interval: 1m
    input_series:
      - { series: 'reeve_group_short{job="reeve", instance="a", group="web"}', values: 1x5 0x8 1x15 }
    alert_rule_test:
      - { eval_time: 14m, alertname: ReeveGroupShort }
      - eval_time: 26m
        alertname: ReeveGroupShort
        exp_alerts:
          - exp_labels: { job: reeve, group: web, severity: warning }
            exp_annotations:
              summary: "The group web has fewer machines ready than it should."
              action: "`reeve status web` says what it waits on."

  - name: a crash loop and an unfit host fire once they have lasted
    interval: 1m
    input_series:
      - { series: 'reeve_group_crashing{job="reeve", instance="a", group="web"}', values: 1x6 }
      - { series: 'reeve_hosts_unfit{job="reeve", instance="a"}', values: 1x6 }
    alert_rule_test:
      - { eval_time: 1m, alertname: ReeveMachinesCrashing }
      - { eval_time: 4m, alertname: ReeveHostUnfit }
      - eval_time: 3m
        alertname: ReeveMachinesCrashing
        exp_alerts:
          - exp_labels: { job: reeve, group: web, severity: warning }
            exp_annotations:
              summary: "The machines of web keep ending soon after they start."
              action: "`reeve status web` says how the last one ended."
      - eval_time: 6m
        alertname: ReeveHostUnfit
        exp_alerts:
          - exp_labels: { job: reeve, severity: warning }
            exp_annotations:
              summary: "A host of reeve could not do the leader's work."
              action: "`reeve doctor` names the host and the cause."

  - name: a halt fires through a change of leader, until it ends
    interval: 1m
    input_series:
      - { series: 'reeve_group_halted{job="reeve", instance="a", group="web"}', values: 0 1x3 stale }
      - { series: 'reeve_group_halted{job="reeve", instance="b", group="web"}', values: _x5 1x2 0 }
      - { series: 'reeve_group_halted{job="reeve", instance="a", group="db"}', values: 0x4 stale }
    alert_rule_test:
      - { eval_time: 2m, alertname: ReeveRolloutHalted }
      - eval_time: 5m
        alertname: ReeveRolloutHalted
        exp_alerts:
          - exp_labels: { job: reeve, group: web, severity: warning }
            exp_annotations:
              summary: "The group web has halted."
              action: "`reeve status web` gives the cause."
      - { eval_time: 8m, alertname: ReeveRolloutHalted }

  - name: an undone rollout fires at once
    interval: 1m
    input_series:
      - { series: 'reeve_group_undone{job="reeve", instance="a", group="web"}', values: 0 1 }
    alert_rule_test:
      - { eval_time: 0m, alertname: ReeveRolloutUndone }
      - eval_time: 1m
        alertname: ReeveRolloutUndone
        exp_alerts:
          - exp_labels: { job: reeve, group: web, severity: warning }
            exp_annotations:
              summary: "A rollout of web failed, and was undone."
              action: "`reeve rollout history web` gives the cause."

  - name: a policy fires only if it keeps failing
    interval: 1m
    input_series:
      - { series: 'reeve_policy_failing{job="reeve", instance="a", policy="backup"}', values: 1x6 }
      - { series: 'reeve_policy_failing{job="reeve", instance="a", policy="drain"}', values: 1 1 0 1x3 }
    alert_rule_test:
      - eval_time: 6m
        alertname: ReevePolicyFailing
        exp_alerts:
          - exp_labels: { job: reeve, policy: backup, severity: warning }
            exp_annotations:
              summary: "The policy backup does not load, or fails when it is called."
              action: "`reeve policy list` gives the error."

  - name: a signal fires only if it keeps failing
    interval: 1m
    input_series:
      - { series: 'reeve_signal_failing{job="reeve", instance="a", group="web", signal="load"}', values: 1x11 }
      - { series: 'reeve_signal_failing{job="reeve", instance="a", group="web", signal="queue"}', values: 1x4 0 1x5 }
    alert_rule_test:
      - eval_time: 11m
        alertname: ReeveSignalFailing
        exp_alerts:
          - exp_labels: { job: reeve, group: web, signal: load, severity: warning }
            exp_annotations:
              summary: "The group web cannot read its signal load."
              action: "`reeve status web` gives the error."

  - name: overdue machines fire only if their rotation does not end
    interval: 1m
    input_series:
      - { series: 'reeve_group_overdue{job="reeve", instance="a", group="web"}', values: 3x60 2x60 1x60 0x240 }
      - { series: 'reeve_group_overdue{job="reeve", instance="a", group="db"}', values: 2x420 }
    alert_rule_test:
      - { eval_time: 2h, alertname: ReeveMachineOverdue }
      - eval_time: 7h
        alertname: ReeveMachineOverdue
        exp_alerts:
          - exp_labels: { job: reeve, group: db, severity: warning }
            exp_annotations:
              summary: "The group db has machines that have outlived their time."
              action: "`reeve explain db` says what holds their rotation up."
