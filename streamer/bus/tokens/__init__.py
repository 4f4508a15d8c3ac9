"""Tokens for signing in to Kafka by SASL/OAUTHBEARER.

Start with `cache.py`, which gives all the Kafka clients of a process one token and renews it in
time. The token comes from an OAuth 2 server (`oauth.py`), or is signed with AWS credentials for
Amazon MSK (`aws.py`).
"""
