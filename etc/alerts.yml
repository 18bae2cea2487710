# Prometheus alert rules for the programs that lbrd knows. List this file under rule_files.
groups:
  - name: lbrd-programs
    rules:
      # After a week of silence a program counts as retired, and the alert ends by itself.
      - alert: LbrdProgramStale
        expr: time() - max by (program) (lbrd_program_last_profile_timestamp_seconds) > 86400 < 7 * 86400
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: No profile of {{ $labels.program }} has come in for over a day.
          description: Check the agent on its hosts, and lbrd's page of arrivals for refusals.

      - alert: LbrdProgramLossy
        expr: |
          max by (program) (
            (lbrd_program_lost_samples >= 100) / (lbrd_program_lost_samples + lbrd_program_kept_samples)
          ) >= 0.1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Hosts lost {{ $value | humanizePercentage }} of the samples of {{ $labels.program }} in the last day.
          description: The program's page in lbrd gives the reasons.
