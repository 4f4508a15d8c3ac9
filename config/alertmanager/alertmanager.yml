# As shipped, nobody is notified, and alerts show only in Alertmanager's own page. To be paged, fill
# in the `slack` or the `webhook` receiver, and name it in place of `pages` in the routes.
templates:
  - streamer.tmpl

route:
  receiver: notices
  group_by: [outage]  # One notification for each outage, however many series it has.
  routes:
    # Alerts from elsewhere, such as Prometheus's rules about the service, belong to no outage.
    - matchers: [outage=""]
      group_by: [alertname, severity]
      routes:
        - matchers: [severity="page"]
          receiver: pages
    - matchers: [severity="page"]
      receiver: pages

receivers:
  - name: pages
  - name: notices

  - name: slack
    slack_configs:
      - api_url_file: /etc/alertmanager/slack-url  # Holds the address of an incoming webhook.
        channel: "#on-call"
        send_resolved: true
        title: '{{ template "streamer.slack.title" . }}'
        text: '{{ template "streamer.slack.text" . }}'
        fallback: '{{ template "streamer.slack.title" . }}'
        mrkdwn_in: [pretext]  # So that `*` and `_` in a key are shown as they are.

  - name: webhook
    webhook_configs:
      - url: http://127.0.0.1:5001/  # Put your own address here.
        send_resolved: true
