"""Routes for the ledger's events, checkpoints, proofs and maintenance."""

import contextlib
import json
from typing import Annotated

from fastapi import APIRouter, Path, Query
from fastapi.responses import PlainTextResponse
from pydantic import Field, JsonValue

from app.api.bodies import RequestBody
from app.audit.verify import integrity, runs
from app.audit.verify.attesters import MAX_DELAY_HOURS, read_policy
from app.audit.verify.integrity import LedgerVerified, RetiredKey
from app.audit.verify.links import Consistency, prove_consistency
from app.http.auth.access import Admin, AnyRole, Auditor, ServiceDep
from app.http.paging import CURSOR, DEFAULT_LIMIT, MAX_POSITION, Limit, Page, take_page
from app.records.documents.retention import scrub_erased
from ledger.format.value import Value
from onrecord.errors import LedgerError
from projections.rebuild import Rebuilt, rebuild

router = APIRouter(prefix="/v1", tags=["ledger"])


class Event(Value):
    position: int
    time: str
    actor: str
    type: str
    subject: str
    stream: str
    stream_version: int
    data: dict[str, JsonValue]
    envelope: str
    """The exact text that is hashed into the tree."""


class VerificationRequest(RequestBody):
    checkpoints: list[str] = []  # noqa: RUF012
    """Signed checkpoints that were kept elsewhere."""
    key: str | None = None
    """The verifier key that you trust; by default this server's own."""
    witnesses: list[str] = []  # noqa: RUF012
    """The keys of witnesses that must have cosigned."""
    quorum: int | None = Field(default=None, ge=1)
    """How many of them; by default all."""
    timestamp_roots: list[str] = []  # noqa: RUF012
    """Certificates in PEM, under one of which the ledger must be timestamped."""
    max_delay_hours: float | None = Field(default=None, ge=0, le=MAX_DELAY_HOURS)
    """Fails an event that is dated further than this from its first attestation."""
    allow_lag: bool = False
    """Lets the newest events be unattested."""


class Scrub(Value):
    scrubbed: bool = True


@router.get("/events")
def list_events(
    service: ServiceDep,
    _: AnyRole,
    after: Annotated[int, Query(ge=-1, le=MAX_POSITION, description="A position.")] = -1,
    cursor: Annotated[str | None, Query(pattern=r"^[0-9]{1,18}$", description=CURSOR)] = None,
    limit: Limit = DEFAULT_LIMIT,
) -> Page[Event]:
    """Lists events in order, with no gaps. Give the last position that you saw as `after`."""
    envelopes = service.ledger.read(int(cursor) if cursor else after, limit + 1)
    found, next_cursor = take_page(envelopes, limit, lambda last: str(last.position))
    items = [Event(**json.loads(each.raw), envelope=each.raw.decode()) for each in found]
    return Page(items=items, next_cursor=next_cursor)


@router.get("/events/{position}/proof", response_class=PlainTextResponse)
def get_inclusion_proof(
    position: Annotated[int, Path(ge=0, le=MAX_POSITION)], service: ServiceDep, _: AnyRole
) -> str:
    """A C2SP tlog-proof: the event's inclusion proof under a signed checkpoint."""
    return service.signer.receipt(position)


@router.get("/checkpoint", response_class=PlainTextResponse)
def get_checkpoint(service: ServiceDep, _: AnyRole) -> str:
    """The head of the ledger as a C2SP signed note. Keep copies where its operator cannot reach."""
    return service.signer.attested_checkpoint(with_timestamps=False)


@router.get("/consistency")
def get_consistency_proof(
    service: ServiceDep,
    _: AnyRole,
    old_size: Annotated[int, Query(ge=1, le=MAX_POSITION)],
    new_size: Annotated[int | None, Query(ge=1, le=MAX_POSITION)] = None,
) -> Consistency:
    """Proves that the ledger only grew between two sizes. `new_size` defaults to the present."""
    return prove_consistency(service.ledger, old_size, new_size)


@router.get("/signing-key", response_class=PlainTextResponse)
def get_verifier_key(service: ServiceDep, _: AnyRole) -> str:
    """The public key that verifies checkpoints and bundles."""
    return service.signer.verifier_key()


@router.get("/signing-key/retired")
def list_retired_keys(service: ServiceDep, _: AnyRole) -> Page[RetiredKey]:
    """Lists retired verifier keys, which verify bundles made before a rotation."""
    return Page(items=integrity.retired_keys(service.ledger))


@router.post("/signing-key/rotation", response_class=PlainTextResponse)
def rotate_signing_key(service: ServiceDep, caller: Admin) -> str:
    """Rotates the signing key, and returns the new verifier key."""
    return service.signer.rotate(caller.id)


@router.get("/verification")
def get_verification_status(service: ServiceDep, _: AnyRole) -> runs.VerificationStatus:
    """The servers' own verifications: the latest, the last verdict and the last failure."""
    return runs.verification_status(service.ledger)


@router.post("/verification")
def verify_ledger(
    service: ServiceDep, _: Auditor, body: VerificationRequest | None = None
) -> LedgerVerified:
    """Checks the whole ledger. A failure is a 409 that names the first bad event."""
    body, number = body or VerificationRequest(), None
    # A caller's own checkpoints or policy may be at fault, so such a verdict is theirs alone.
    if body == VerificationRequest():
        with contextlib.suppress(LedgerError):  # A ledger that cannot be written is still checked.
            number = runs.begin(service.ledger)
    if number:
        return runs.carry_out(service.ledger, service.signer, number)
    roots = [each.encode(errors="replace") for each in body.timestamp_roots]
    policy = read_policy(body.witnesses, body.quorum, roots, body.max_delay_hours, body.allow_lag)
    return integrity.verify_ledger(
        service.ledger, service.signer, body.checkpoints, body.key, policy
    )


@router.get("/drift")
def check_projections(service: ServiceDep, _: Auditor) -> Rebuilt:
    """Compares the projections with what the events give, and changes nothing."""
    return rebuild(service.ledger, check=True)


@router.post("/rebuild")
def rebuild_projections(service: ServiceDep, _: Admin) -> Rebuilt:
    """Rebuilds the projections from the events. Uploads may continue meanwhile."""
    return rebuild(service.ledger)


@router.post("/scrub")
def scrub_database(service: ServiceDep, _: Admin) -> Scrub:
    """Rewrites the database's files without erased bytes. Appends wait meanwhile."""
    scrub_erased(service.ledger)
    return Scrub()
