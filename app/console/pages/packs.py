"""The page that makes a pack for an auditor."""

from collections.abc import Mapping
from http import HTTPStatus

from fastapi import APIRouter, Request, Response

from app.audit.pack.terms import MAX_SAMPLE, PackRequest
from app.audit.verify.links import require_prefix
from app.console.authenticator import FormDep
from app.console.rendering import page
from app.http.auth.access import Auditor, ServiceDep
from app.http.downloads import pack_download
from app.state.catalog import list_extractors
from ledger.store.ledger import Ledger
from onrecord.errors import Code, OnrecordError, RefusalError

DEFAULTS = {"sample": "25", "schedule": "on"}

router = APIRouter(prefix="/console/ledger/pack")


@router.get("")
def pack_page(request: Request, service: ServiceDep, _: Auditor) -> Response:
    return _form(request, service.ledger, DEFAULTS)


@router.post("")
def download_pack(request: Request, service: ServiceDep, _: Auditor, form: FormDep) -> Response:
    # A browser sends each line's end as CR LF.
    given = {name: str(value).replace("\r\n", "\n") for name, value in form.items()}
    try:
        return pack_download(service, _read_request(service.ledger, given))
    except OnrecordError as error:
        return _form(request, service.ledger, given, error.detail)


def _read_request(ledger: Ledger, given: Mapping[str, str]) -> PackRequest:
    sample = given.get("sample", "")
    if not (sample.isdecimal() and len(sample) < 10 and int(sample) <= MAX_SAMPLE):
        raise RefusalError(Code.INVALID_REQUEST, f"The sample must be from 0 to {MAX_SAMPLE:,}.")
    # A pasted note may have lost its last line's end.
    pasted = given.get("checkpoint", "").strip()
    checkpoints = (f"{pasted}\n",) if pasted else ()
    for signed in checkpoints:
        require_prefix(ledger, signed)
    return PackRequest(
        since=given.get("since", ""),
        until=given.get("until") or None,
        sample=int(sample),
        seed=given.get("seed", ""),
        by_amount=given.get("by_amount") or None,
        schedule="schedule" in given,
        with_precedents="with_precedents" in given,
        checkpoints=checkpoints,
    )


def _form(
    request: Request, ledger: Ledger, given: Mapping[str, str], fault: str | None = None
) -> Response:
    specs = (spec for each in list_extractors(ledger) for spec in each.definition.all_fields)
    return page(
        request,
        "pack.html",
        HTTPStatus.UNPROCESSABLE_ENTITY if fault else HTTPStatus.OK,
        given=given,
        fault=fault,
        amounts=sorted({spec.name for spec in specs if spec.type == "money"}),
        max_sample=MAX_SAMPLE,
    )
