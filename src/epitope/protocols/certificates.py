"""The fields of an X.509 certificate."""

import hashlib
import warnings
from datetime import datetime
from functools import lru_cache

from cryptography import x509

from epitope.wording import printable

Fields = tuple[str | None, str | None, datetime | None, datetime | None, str]


@lru_cache(maxsize=1024)
def certificate_fields(der: bytes) -> Fields:
    """Subject, issuer, validity and SHA-1 fingerprint. A malformed certificate still has a fingerprint."""
    fingerprint = hashlib.sha1(der, usedforsecurity=False).hexdigest()
    try:
        with warnings.catch_warnings(action="ignore"):
            certificate = x509.load_der_x509_certificate(der)
            subject, issuer = certificate.subject.rfc4514_string(), certificate.issuer.rfc4514_string()
            validity = certificate.not_valid_before_utc, certificate.not_valid_after_utc
    except (ValueError, TypeError, KeyError, x509.InvalidVersion):
        return None, None, None, None, fingerprint
    return printable(subject), printable(issuer), *validity, fingerprint
