"""A client's TLS settings, from the files that a config names."""

import ssl
from pathlib import Path

from .errors import DriftmillError


def client_context(ca_file: str | None, cert_file: str | None, key_file: str | None) -> ssl.SSLContext:
    """Verifies the server against `ca_file` or the system's authorities, and shows it a certificate if given one."""
    for file in filter(None, (ca_file, cert_file, key_file)):
        if not Path(file).is_file():
            raise DriftmillError(f"there is no file {file}")
    try:
        context = ssl.create_default_context(cafile=ca_file)
        if cert_file:
            context.load_cert_chain(cert_file, key_file, password="")  # Never prompt.
    except ssl.SSLError as error:
        raise DriftmillError(f"the certificate files must be PEM ({error})") from None
    return context
