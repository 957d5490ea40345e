"""RFC 3161 timestamps on the text of a checkpoint."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from cryptography import x509
from rfc3161_client import (
    HashAlgorithm,
    TimeStampRequest,
    TimestampRequestBuilder,
    TimeStampResponse,
    VerificationError,
    VerifierBuilder,
    decode_timestamp_response,
)

from onrecord.proofs.notes import NoteError, SignatureError


@dataclass(frozen=True)
class Timestamp:
    """An authority's response. Untrusted until `verify` has passed."""

    text: str
    response: TimeStampResponse
    authority: str
    time: datetime
    """The stated time plus the stated accuracy: the latest that it can have been."""

    @classmethod
    def from_bytes(cls, der: bytes, text: str) -> "Timestamp":
        """Raises unless it is a granted timestamp of this text, with its signer's certificate."""
        try:
            response = decode_timestamp_response(der)
            if response.status != 0:
                raise ValueError(" ".join(response.status_string) or "it was not granted")
            info, authority = response.tst_info, _signer_name(response)
            time = info.gen_time
            if margin := info.accuracy:
                micros = (margin.millis or 0) * 1000 + (margin.micros or 0)
                time += timedelta(seconds=margin.seconds or 0, microseconds=micros)
        except (ValueError, OverflowError) as error:
            raise NoteError(f"This is no RFC 3161 timestamp: {error!s:.200}") from None
        if info.message_imprint.message != hashlib.sha256(text.encode()).digest():
            raise SignatureError(f"The timestamp of {authority} is not of this checkpoint.")
        return cls(text, response, authority, time)

    def verify(self, roots: Sequence[x509.Certificate], nonce: int | None = None) -> None:
        """Raises unless a timestamping certificate under these roots signed it, while valid."""
        verifier = VerifierBuilder(roots=list(roots), nonce=nonce).build()
        try:
            verifier.verify_message(self.response, self.text.encode())
        except VerificationError as error:
            detail = f"The timestamp of {self.authority} does not verify. {error!s:.300}"
            raise SignatureError(detail) from None


def timestamp_request(text: str) -> TimeStampRequest:
    return TimestampRequestBuilder(text.encode(), HashAlgorithm.SHA256).build()


def read_roots(data: bytes) -> list[x509.Certificate]:
    """Reads certificates in PEM, or one in DER."""
    try:
        if b"-----BEGIN" in data:
            return x509.load_pem_x509_certificates(data)
        return [x509.load_der_x509_certificate(data)]
    except ValueError:
        raise NoteError("It holds no certificate, in PEM or DER.") from None


def _signer_name(response: TimeStampResponse) -> str:
    signers = {(each.issuer, each.serial_number) for each in response.signed_data.signer_infos}
    certificates = map(x509.load_der_x509_certificate, response.signed_data.certificates)
    subjects = [c.subject for c in certificates if (c.issuer, c.serial_number) in signers]
    if len(subjects) != 1:
        raise ValueError("it does not carry exactly one certificate of its signer")
    names = subjects[0].get_attributes_for_oid(x509.NameOID.COMMON_NAME)
    return str(names[0].value) if names else subjects[0].rfc4514_string()
