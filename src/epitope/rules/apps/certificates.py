"""A certificate's buffers, spelled as rules expect them."""

from functools import lru_cache

from cryptography import x509

from epitope.protocols.certificates import read_certificate
from epitope.rules.apps.parser import Buffers

LABELS = {x509.NameOID.EMAIL_ADDRESS: "Email", x509.NameOID.SERIAL_NUMBER: "serialNumber"}


def _name(name: x509.Name) -> bytes:
    parts = (f"{LABELS.get(part.oid, part.rfc4514_attribute_name)}={part.value!s}" for part in name)
    return ", ".join(parts).encode(errors="replace")


@lru_cache(maxsize=1024)
def certificate_buffers(der: bytes) -> Buffers:
    sha1, certificate = read_certificate(der)
    buffers: Buffers = {"tls.cert_fingerprint": (sha1.hex(":").encode(),)}
    if not certificate:
        return buffers
    serial = certificate.serial
    return buffers | {
        "tls.cert_subject": (_name(certificate.subject),),
        "tls.cert_issuer": (_name(certificate.issuer),),
        "tls.cert_serial": (serial.to_bytes(serial.bit_length() // 8 + 1, signed=True).hex(":").upper().encode(),),
        "tls.cert_not_before": (b"%d" % certificate.not_before.timestamp(),),
        "tls.cert_not_after": (b"%d" % certificate.not_after.timestamp(),),
    }
