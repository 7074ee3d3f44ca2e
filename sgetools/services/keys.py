"""A private certificate authority for one cell's etcd."""

from __future__ import annotations

from datetime import datetime, timedelta, timezone
from ipaddress import ip_address
from typing import NamedTuple

from sgetools.services.errors import missing_extra

with missing_extra():
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec
    from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

# An expiry would stop every service at once.
_LIFETIME = timedelta(days=30 * 365)


class Pair(NamedTuple):
    """As PEM."""

    certificate: bytes
    key: bytes


def make_authority(cluster: str) -> Pair:
    key = ec.generate_private_key(ec.SECP256R1())
    name = f"sgetools {cluster}"
    signs_only = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
    builder = (
        _builder(name, key)
        .issuer_name(_name(name))
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(signs_only, critical=True)
    )
    return _pair(builder.sign(key, hashes.SHA256()), key)


def issue(authority: Pair, host: str, member_address: str | None) -> Pair:
    """A client's certificate. A member's also lets it serve at its address."""
    signer = serialization.load_pem_private_key(authority.key, None)
    assert isinstance(signer, ec.EllipticCurvePrivateKey)
    key = ec.generate_private_key(ec.SECP256R1())
    issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key())
    builder = (
        _builder(host, key)
        .issuer_name(x509.load_pem_x509_certificate(authority.certificate).subject)
        .add_extension(issuer, critical=False)
    )
    uses = [ExtendedKeyUsageOID.CLIENT_AUTH]
    if member_address:
        uses.append(ExtendedKeyUsageOID.SERVER_AUTH)
        names = x509.SubjectAlternativeName([x509.IPAddress(ip_address(member_address))])
        builder = builder.add_extension(names, critical=False)
    builder = builder.add_extension(x509.ExtendedKeyUsage(uses), critical=False)
    return _pair(builder.sign(signer, hashes.SHA256()), key)


def _builder(subject: str, key: ec.EllipticCurvePrivateKey) -> x509.CertificateBuilder:
    today = datetime.now(timezone.utc)
    return (
        x509.CertificateBuilder()
        .subject_name(_name(subject))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(today - timedelta(days=1))
        .not_valid_after(today + _LIFETIME)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text[:64])])


def _pair(certificate: x509.Certificate, key: ec.EllipticCurvePrivateKey) -> Pair:
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return Pair(certificate.public_bytes(pem), private)
