# These receivers notify nobody: alerts show in Alertmanager's own page until you add an integration.
route:
  receiver: notices
  group_by: [alertname, severity]
  routes:
    - matchers: [severity="page"]
      receiver: pages

receivers:
  - name: pages
  - name: notices
