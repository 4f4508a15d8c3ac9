"""Loads the certificates that a group of settings names."""

import ssl

from streamer.config.secrets import secret
from streamer.errors import StreamerError


def tls_context(settings: object, prefix: str) -> ssl.SSLContext:
    """A context that verifies the server, from the settings whose names start with `prefix`.

    They are `_ca_file` and, if the group allows mutual TLS, `_certificate_file`, `_key_file` and
    `_key_password`.
    """
    try:
        context = ssl.create_default_context(cafile=getattr(settings, f"{prefix}_ca_file"))
    except OSError as error:
        raise StreamerError(
            f"Cannot load {prefix}_ca_file: {error.strerror}. Give the path of a PEM file."
        ) from None
    if certificate := getattr(settings, f"{prefix}_certificate_file", None):
        # Given no password at all, OpenSSL would prompt for one.
        password = secret(settings, f"{prefix}_key_password") or ""
        try:
            context.load_cert_chain(certificate, getattr(settings, f"{prefix}_key_file"), password)
        except OSError as error:
            raise StreamerError(
                f"Cannot load the client's certificate and key: {error.strerror}. Check "
                f"{prefix}_certificate_file and {prefix}_key_file (both PEM), and "
                f"{prefix}_key_password."
            ) from None
    return context
