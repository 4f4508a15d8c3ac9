"""Why a connection failed, read from the client's log of its attempts."""

import re

from streamer.config.kafka import KafkaSettings
from streamer.errors import StreamerError


class Unreachable(StreamerError):
    """No broker let the client in, for a cause that may pass by itself."""


class SignInRefused(Unreachable):
    """A broker is there, but seems not to accept the client's credentials."""


def diagnose(log: str, settings: KafkaSettings) -> StreamerError:
    kafka = f"Kafka at {settings.bootstrap_servers}"
    protocol = f"security_protocol (now {settings.security_protocol})"
    if found := re.search(r"certificate verify failed: (.*?)\.? \(_ssl", log):
        return StreamerError(
            f"Cannot trust the certificate of {kafka}: {found[1]}. "
            "Set ssl_ca_file to the authority that signed it, and use a host name that it lists."
        )
    if re.search(r"alert (bad certificate|certificate \w+|unknown ca)", log):
        return StreamerError(
            f"{kafka} wants a client certificate that it trusts. "
            "Check ssl_certificate_file and ssl_key_file."
        )
    if "UnsupportedSaslMechanism" in log:
        return StreamerError(
            f"{kafka} does not offer {settings.sasl_mechanism}. Change sasl_mechanism."
        )
    if "IllegalSaslState" in log:
        return StreamerError(f"{kafka} does not use SASL on this port. Change {protocol}.")
    if "does not support the 'MetadataRequest'" in log:
        return StreamerError(f"{kafka} is a controller. Set bootstrap_servers to a broker's port.")
    # The broker's reason is often lost, because the client drops whatever arrives together with a
    # hang-up. A broker that tells its version, hangs up and keeps listening has most likely refused
    # the sign-in. That is only a guess, and the password's file may be about to change, so the
    # error is one that a running service tries again after.
    hung_up = "Broker version identified" in log and "socket disconnected" in log
    if "SaslAuthenticationFailed" in log or (hung_up and "ECONNREFUSED" not in log):
        if not settings.uses_sasl:
            return SignInRefused(f"{kafka} wants SASL. Change {protocol}, and give credentials.")
        if settings.sasl_mechanism == "AWS_MSK_IAM":
            return SignInRefused(
                f"{kafka} refused the IAM token. Check that this is the cluster's port for IAM, "
                "and that the role may kafka-cluster:Connect."
            )
        if settings.uses_tokens:
            return SignInRefused(
                f"{kafka} refused the token of {settings.sasl_username!r}. Check oauth_scope, "
                "oauth_extensions, and that the broker trusts the token's issuer and audience."
            )
        return SignInRefused(
            f"{kafka} refused to sign in {settings.sasl_username!r} by {settings.sasl_mechanism}. "
            "Check the password, sasl_username and sasl_mechanism."
        )
    if re.search("socket disconnected|Handshake failed|SSLError|reset by peer|Broken pipe", log):
        also = " and the client certificate" if settings.uses_tls else ""
        return Unreachable(f"{kafka} hung up. Check that its port matches {protocol}{also}.")
    cause = "no answer"
    if "DNS" in log:
        cause = "unknown host"
    elif "ECONNREFUSED" in log:
        cause = "connection refused"
    return Unreachable(f"Cannot reach {kafka}: {cause}. Start it, or correct bootstrap_servers.")
