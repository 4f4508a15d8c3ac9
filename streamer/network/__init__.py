"""What clients of other servers share: `tls.py` loads certificates, and `web.py` makes requests.

Kafka, the schema registry and the OAuth token endpoint each have their own settings for these.
"""
