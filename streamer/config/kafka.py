"""Settings that say where Kafka is, and how to sign in."""

import re
from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

from streamer.config.fields import check_urls, setting
from streamer.errors import StreamerError

ADDRESS = re.compile(r"(?:[\w.-]+|\[[\w:.%]+\])(?::(\d{1,5}))?")
# Kafka allows 249 characters. The rest is room for the endings of the service's own topics.
NAME = re.compile(r"(?!\.\.?$)[A-Za-z0-9._-]{1,230}")
Mechanism = Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"]
Extension = Annotated[str, Meta(pattern=r"^(?!auth=)[A-Za-z]+=[ -~]+$")]  # as in RFC 7628


@dataclass(frozen=True, kw_only=True)
class KafkaSettings:
    bootstrap_servers: str = setting("localhost:9092", "Brokers, as host:port, comma-separated.")
    input_topic: str = setting("events", "The topic of events to score. It must exist.")
    alerts_topic: str = setting("alerts", "The topic that alerts are published to.")
    group: str = setting("streamer", "The consumer group. Its workers share the partitions.")
    connect_timeout: Annotated[float, Meta(gt=0, le=3600)] = setting(
        10.0, "Seconds to try for a first connection before giving up."
    )
    client_log: bool = setting(False, "Also log what the Kafka client does.")
    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = setting(
        "PLAINTEXT", "One of PLAINTEXT, SSL, SASL_PLAINTEXT, SASL_SSL."
    )
    ssl_ca_file: str | None = setting(
        None, "PEM file of the authorities that sign brokers' certificates. Default: the system's."
    )
    ssl_certificate_file: str | None = setting(
        None, "PEM file of the client's certificate, for mutual TLS."
    )
    ssl_key_file: str | None = setting(
        None, "PEM file of the client's private key, unless the certificate's file holds it."
    )
    ssl_key_password: str | None = setting(
        None, "The password of an encrypted private key, as text.", secret=True
    )
    ssl_key_password_file: str | None = setting(None, "A file that holds ssl_key_password.")
    sasl_mechanism: Mechanism = setting(
        "PLAIN", "One of PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER, AWS_MSK_IAM."
    )
    sasl_username: str | None = setting(None, "The SASL user, or the OAuth client's id.")
    sasl_password: str | None = setting(
        None, "The SASL password, or the OAuth client's secret, as text.", secret=True
    )
    sasl_password_file: str | None = setting(None, "A file that holds sasl_password.")
    oauth_token_url: str | None = setting(None, "For OAUTHBEARER: the endpoint that issues tokens.")
    oauth_scope: str | None = setting(None, "The scope to ask it for. Spaces separate several.")
    oauth_extensions: tuple[Extension, ...] = setting(
        (), "SASL extensions that go to the broker with the token, each as name=value."
    )
    oauth_ca_file: str | None = setting(
        None,
        "PEM file of the authorities that sign the endpoint's certificate. Default: the system's.",
    )

    def __post_init__(self) -> None:
        for server in self.servers:
            address = ADDRESS.fullmatch(server)
            if not address or not 0 < int(address[1] or 9092) < 65536:
                # Not quoted, since people paste addresses that hold a password.
                raise StreamerError("Wrong setting bootstrap_servers. Write host:port,host:port.")
        for name in ("input_topic", "alerts_topic", "group"):
            if not NAME.fullmatch(getattr(self, name)):
                raise StreamerError(
                    f"Wrong setting {name} = {getattr(self, name)!r}. "
                    "Use up to 230 letters, digits, dots, hyphens and underscores."
                )
        if self.input_topic == self.alerts_topic:
            raise StreamerError("input_topic and alerts_topic are the same. Give each its own.")
        self._check_security()
        self._check_tokens()

    @property
    def servers(self) -> list[str]:
        return [server.strip() for server in self.bootstrap_servers.split(",")]

    @property
    def uses_tls(self) -> bool:
        return self.security_protocol.endswith("SSL")

    @property
    def uses_sasl(self) -> bool:
        return self.security_protocol.startswith("SASL")

    @property
    def uses_tokens(self) -> bool:
        return self.sasl_mechanism in ("OAUTHBEARER", "AWS_MSK_IAM")

    def _check_security(self) -> None:
        """Refuse settings that would be ignored, since the user believes them to be in force."""
        protocol = f"security_protocol is {self.security_protocol}"
        password = self.sasl_password or self.sasl_password_file
        if (self.ssl_ca_file or self.ssl_certificate_file) and not self.uses_tls:
            raise StreamerError(f"TLS files are set, but {protocol}. Set it to SSL or SASL_SSL.")
        if self.ssl_key_file and not self.ssl_certificate_file:
            raise StreamerError("ssl_key_file is set alone. Set ssl_certificate_file too.")
        if (self.sasl_username or password) and not self.uses_sasl:
            raise StreamerError(
                f"SASL credentials are set, but {protocol}. Set it to SASL_SSL or SASL_PLAINTEXT."
            )
        if self.sasl_mechanism == "AWS_MSK_IAM":
            if self.security_protocol != "SASL_SSL":
                raise StreamerError(f"AWS_MSK_IAM is set, but {protocol}. Set it to SASL_SSL.")
            if self.sasl_username or password:
                raise StreamerError(
                    "AWS_MSK_IAM uses your AWS credentials. Remove sasl_username and its password."
                )
        elif self.uses_sasl and not (self.sasl_username and password):
            raise StreamerError(
                f"{protocol}, which needs credentials. Set sasl_username, and either "
                "STREAMER_SASL_PASSWORD or sasl_password_file."
            )

    def _check_tokens(self) -> None:
        url = self.oauth_token_url
        if self.sasl_mechanism != "OAUTHBEARER":
            if url or self.oauth_scope or self.oauth_extensions or self.oauth_ca_file:
                raise StreamerError("OAuth settings are given. Set sasl_mechanism to OAUTHBEARER.")
        elif not (url and self.uses_sasl):
            raise StreamerError(
                "OAUTHBEARER needs oauth_token_url, and security_protocol set to SASL_SSL or "
                "SASL_PLAINTEXT. For Amazon MSK, set sasl_mechanism to AWS_MSK_IAM instead."
            )
        else:
            check_urls("oauth_token_url", [url], "sasl_username and its password")
            if self.oauth_ca_file and not url.startswith("https"):
                raise StreamerError("oauth_ca_file is set, but oauth_token_url is not https.")
