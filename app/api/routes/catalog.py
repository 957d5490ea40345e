"""Routes of extractors, engines and API keys."""

import contextlib
from typing import Annotated

from fastapi import APIRouter, Request
from pydantic import Field

from app.api.bodies import Body, Reasoned
from app.extraction.definition import parse_extractor
from app.http.access import Admin, Anyone, Auditor, TheServer, TheService, Writer
from app.http.paging import Page
from app.http.uploads import Upload, documented, take_upload
from app.records.catalog import engines, extractors, principals
from app.state import catalog
from app.state.catalog import EngineView, ExtractorView, KeyView
from inference.loading import open_engine
from inference.probe import ProbeReport, probe
from ledger.format.contents import Contents
from ledger.format.events import Role

router = APIRouter(prefix="/v1", tags=["catalog"])


class ModelRetirementRequest(Reasoned):
    model: str
    """Its name, or the SHA-256 of its weights."""


class ProbeRequest(Body):
    quick: bool = False
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0


class KeyRequest(Body):
    role: Role
    name: str | None = None
    """Who or what holds it. Explanations show this name."""


@router.get("/extractors")
def list_extractors(service: TheService, _: Anyone) -> Page[ExtractorView]:
    """Every version, oldest first."""
    return Page(items=extractors.available(service.ledger))


@router.post("/extractors", status_code=201, openapi_extra=documented())
async def register_extractor(
    request: Request, server: TheServer, caller: Writer, candidate: bool = False
) -> ExtractorView:
    """Takes YAML, JSON or JSON Schema. Sending the latest version again adds nothing.

    A candidate is used only as NAME@VERSION, so it can be tried beside the version in use.
    """
    service = server.service

    def register(upload: Upload) -> ExtractorView:
        extractor = parse_extractor(upload.file.read(), upload.file_name or "the body")
        version = extractors.register(
            service.ledger, extractor, actor=caller.id, candidate=candidate
        )
        return catalog.view_extractor(version, Contents(service.ledger.parts))

    return await take_upload(request, server.intake, register)


@router.post("/extractors/{version_id}/retirement")
def retire_extractor(
    version_id: str, body: Reasoned, service: TheService, caller: Admin
) -> ExtractorView:
    """Stops new extractions with NAME@VERSION. What it concluded stays on record."""
    version = extractors.retire(service.ledger, version_id, body.reason, actor=caller.id)
    return catalog.view_extractor(version, Contents(service.ledger.parts))


@router.get("/models")
def list_models(service: TheService, _: Anyone) -> Page[EngineView]:
    """Every model that this ledger has met, once for each engine that ran it, with its probes."""
    return Page(items=catalog.list_engines(service.ledger))


@router.post("/models/retirement")
def retire_model(
    body: ModelRetirementRequest, service: TheService, caller: Admin
) -> Page[EngineView]:
    """Stops new extractions with a model. What it concluded stays on record."""
    return Page(
        items=engines.retire_model(service.ledger, body.model, body.reason, actor=caller.id)
    )


@router.post("/probes", status_code=201)
def probe_engine(
    service: TheService, caller: Admin, body: ProbeRequest | None = None
) -> ProbeReport:
    """Tests that the engine's bits depend on the request alone, and records the result."""
    body = body or ProbeRequest()
    # A probe sets the batch and the threads, so it gets an engine that nothing else is using.
    with contextlib.closing(open_engine(service.settings.engine_options)) as engine:
        report = probe(engine, quick=body.quick, seed=body.seed)
        engines.record_probe(service.ledger, engine.info, report, actor=caller.id)
    return report


@router.get("/keys")
def list_keys(service: TheService, _: Auditor) -> Page[KeyView]:
    """Revoked ones too, and none with its secret."""
    return Page(items=catalog.list_keys(service.ledger))


@router.post("/keys", status_code=201)
def create_key(body: KeyRequest, service: TheService, caller: Admin) -> principals.NewKey:
    """The key is shown this once."""
    return principals.create_key(service.ledger, body.role, body.name, actor=caller.id)


@router.post("/keys/{key_id}/revocation")
def revoke_key(key_id: str, service: TheService, caller: Admin) -> KeyView:
    """It stops working at once."""
    return principals.revoke_key(service.ledger, key_id, actor=caller.id)
