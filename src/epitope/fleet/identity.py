"""How a hub proves itself: a key that signs bundles, and a TLS certificate that sensors pin."""

import ipaddress
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from epitope.errors import EpitopeError
from epitope.files import naming_errors
from epitope.store.private import write_private

FOLDER = "hub"
PURPOSE, SIGNATURE_BYTES = b"epitope bundle 1\n", 64
CERTIFICATE_LASTS = timedelta(days=20 * 365)  # a new one means enrolling every sensor again


def _certified(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        if not name.isascii():
            raise EpitopeError(f"{name}: give a host name in its xn-- form") from None
        return x509.DNSName(name)


def _self_signed(names: Iterable[str]) -> bytes:
    """The certificate, then its key."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "Epitope hub")])
    span = now - timedelta(days=1), now + CERTIFICATE_LASTS
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), x509.random_serial_number(), *span)
        .add_extension(x509.SubjectAlternativeName(map(_certified, dict.fromkeys(names))), critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .sign(key, hashes.SHA256())
    )
    return certificate.public_bytes(Encoding.PEM) + key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())


class Identity:
    def __init__(self, state_folder: Path) -> None:
        self._folder = state_folder / FOLDER
        self._signing_key, self._tls, self._pin = (
            self._folder / name for name in ("bundles.key", "tls.pem", "pin.pem")
        )

    def establish(self, names: Iterable[str], needs_certificate: bool) -> Path | None:
        """Make what is missing. Returns the file with its own certificate and key, if it needs one."""
        with naming_errors(self._folder):
            self._folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._folder.mkdir(mode=0o700, exist_ok=True)
            if not self._signing_key.exists():
                write_private(self._signing_key, Ed25519PrivateKey.generate().private_bytes_raw())
            if not needs_certificate:
                write_private(self._pin, b"")
                return None
            if not self._tls.exists():
                write_private(self._tls, _self_signed(names))
        try:
            certificate = x509.load_pem_x509_certificate(self._read(self._tls))
        except ValueError:
            raise EpitopeError(f"{self._tls}: not a certificate in PEM") from None
        write_private(self._pin, certificate.public_bytes(Encoding.PEM))
        return self._tls

    def _read(self, path: Path) -> bytes:
        with naming_errors(path):
            if not self._folder.exists():
                raise EpitopeError(f"{self._folder.parent}: not a hub yet; run `epitope serve --hub` on it first")
            return path.read_bytes()

    def _key(self) -> Ed25519PrivateKey:
        try:
            return Ed25519PrivateKey.from_private_bytes(self._read(self._signing_key))
        except ValueError:
            raise EpitopeError(f"{self._signing_key}: not a signing key") from None

    def public_key(self) -> str:
        return self._key().public_key().public_bytes_raw().hex()

    def pin(self) -> str:
        """Empty if the hub serves a certificate that it was given."""
        return self._read(self._pin).decode()

    def signed(self, content: bytes) -> bytes:
        return self._key().sign(PURPOSE + content) + content


def verified(signed: bytes, public_key: str) -> bytes:
    signature, content = signed[:SIGNATURE_BYTES], signed[SIGNATURE_BYTES:]
    try:
        Ed25519PublicKey.from_public_bytes(bytes.fromhex(public_key)).verify(signature, PURPOSE + content)
    except (InvalidSignature, ValueError):
        raise EpitopeError("a bundle was refused: the hub's key did not sign it") from None
    return content
