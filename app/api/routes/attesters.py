"""Routes for the witnesses and timestamp authorities."""

from fastapi import APIRouter

from app.audit.verify import attesters
from app.audit.verify.attesters import AttesterState
from app.http.auth.access import Admin, AnyRole, ServiceDep
from app.http.paging import Page

router = APIRouter(prefix="/v1", tags=["ledger"])


@router.get("/attesters")
def list_attesters(service: ServiceDep, _: AnyRole) -> Page[AttesterState]:
    """Lists the witnesses and timestamp authorities, with each one's lag and last error."""
    return Page(items=attesters.list_attesters(service.ledger, service.signer.attesters))


@router.post("/attestations")
def attest_checkpoint(service: ServiceDep, caller: Admin) -> Page[AttesterState]:
    """Sends them the present checkpoint now, and waits up to 10 seconds for their answers."""
    service.signer.attest_now()
    return list_attesters(service, caller)
