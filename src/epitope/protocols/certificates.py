"""The fields of an X.509 certificate."""

import hashlib
import warnings
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

from cryptography import x509

from epitope.wording import printable

Fields = tuple[str | None, str | None, datetime | None, datetime | None, str]


class Certificate(NamedTuple):
    subject: x509.Name
    issuer: x509.Name
    not_before: datetime
    not_after: datetime
    serial: int


def read_certificate(der: bytes) -> tuple[bytes, Certificate | None]:
    """A malformed certificate still has a SHA-1 fingerprint."""
    sha1 = hashlib.sha1(der, usedforsecurity=False).digest()
    try:
        with warnings.catch_warnings(action="ignore"):
            found = x509.load_der_x509_certificate(der)
            validity = found.not_valid_before_utc, found.not_valid_after_utc
            return sha1, Certificate(found.subject, found.issuer, *validity, found.serial_number)
    except (ValueError, TypeError, KeyError, x509.InvalidVersion):
        return sha1, None


@lru_cache(maxsize=1024)
def certificate_fields(der: bytes) -> Fields:
    """Subject, issuer, validity and fingerprint."""
    sha1, found = read_certificate(der)
    if not found:
        return None, None, None, None, sha1.hex()
    subject, issuer = printable(found.subject.rfc4514_string()), printable(found.issuer.rfc4514_string())
    return subject, issuer, found.not_before, found.not_after, sha1.hex()
