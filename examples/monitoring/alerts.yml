# Only the leader reports on groups and policies. These rules drop `instance` from its series, so
# that an alert stays the same one when another host takes over.
groups:
  - name: reeve
    rules:
      - alert: ReeveHasNoLeader
        expr: max by (job) (up{job=~"reeve.*"}) unless on (job) reeve_leader == 1
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "No host of {{ $labels.job }} leads, so lost machines are not replaced."
          action: "Run `reeve doctor` on a host."

      - alert: ReeveGroupNotManaged
        expr: min by (job, group) (reeve_group_managed) == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "The group {{ $labels.group }} is not managed, so its lost machines are not replaced."
          action: "`reeve status --check` gives the cause."

      - alert: ReeveGroupShort
        expr: max by (job, group) (reeve_group_short) == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "The group {{ $labels.group }} has fewer machines ready than it should."
          action: "`reeve status {{ $labels.group }}` says what it waits on."

      - alert: ReeveMachinesCrashing
        expr: max by (job, group) (reeve_group_crashing) == 1
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "The machines of {{ $labels.group }} keep ending soon after they start."
          action: "`reeve status {{ $labels.group }}` says how the last one ended."

      - alert: ReeveHostUnfit
        expr: max by (job) (reeve_hosts_unfit) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "A host of {{ $labels.job }} could not do the leader's work."
          action: "`reeve doctor` names the host and the cause."

      - alert: ReeveRolloutHalted
        expr: max by (job, group) (reeve_group_halted) == 1
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "The group {{ $labels.group }} has halted."
          action: "`reeve status {{ $labels.group }}` gives the cause."

      - alert: ReeveRolloutUndone
        expr: max by (job, group) (reeve_group_undone) == 1
        labels:
          severity: warning
        annotations:
          summary: "A rollout of {{ $labels.group }} failed, and was undone."
          action: "`reeve rollout history {{ $labels.group }}` gives the cause."

      - alert: ReevePolicyFailing
        expr: max by (job, policy) (reeve_policy_failing) == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The policy {{ $labels.policy }} does not load, or fails when it is called."
          action: "`reeve policy list` gives the error."

      - alert: ReeveSignalFailing
        expr: max by (job, group, signal) (reeve_signal_failing) == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "The group {{ $labels.group }} cannot read its signal {{ $labels.signal }}."
          action: "`reeve status {{ $labels.group }}` gives the error."

      - alert: ReeveMachineOverdue
        # Machines are overdue while they wait for their turn, so allow for a whole rotation.
        expr: max by (job, group) (reeve_group_overdue) > 0
        for: 6h
        labels:
          severity: warning
        annotations:
          summary: "The group {{ $labels.group }} has machines that have outlived their time."
          action: "`reeve explain {{ $labels.group }}` says what holds their rotation up."
