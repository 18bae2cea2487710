rule_files: [alerts.yml]
evaluation_interval: 5m
tests:
  - interval: 5m
    input_series:
      - series: lbrd_program_last_profile_timestamp_seconds{program="stopped"}
        values: 0+0x2400
      - series: lbrd_program_last_profile_timestamp_seconds{program="running"}
        values: 0+300x2400
      - series: lbrd_program_lost_samples{program="lossy"}
        values: 250+0x12
      - series: lbrd_program_kept_samples{program="lossy"}
        values: 750+0x12
      - series: lbrd_program_lost_samples{program="sound"}
        values: 250+0x12
      - series: lbrd_program_kept_samples{program="sound"}
        values: 9750+0x12
      - series: lbrd_program_lost_samples{program="tiny"}
        values: 5+0x12
      - series: lbrd_program_kept_samples{program="tiny"}
        values: 0+0x12
    alert_rule_test:
      - {alertname: LbrdProgramStale, eval_time: 23h}
      - alertname: LbrdProgramStale
        eval_time: 25h
        exp_alerts:
          - exp_labels: {program: stopped, severity: warning}
            exp_annotations:
              summary: No profile of stopped has come in for over a day.
              description: Check the agent on its hosts, and lbrd's page of arrivals for refusals.
      - {alertname: LbrdProgramStale, eval_time: 8d}
      - alertname: LbrdProgramLossy
        eval_time: 30m
        exp_alerts:
          - exp_labels: {program: lossy, severity: warning}
            exp_annotations:
              summary: Hosts lost 25% of the samples of lossy in the last day.
              description: The program's page in lbrd gives the reasons.
