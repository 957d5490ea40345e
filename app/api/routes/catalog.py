"""Routes for extractors and their controls, models, probes, API keys and people."""

import contextlib
from typing import Annotated

from fastapi import APIRouter, Request
from pydantic import ConfigDict, Field

from app.api.bodies import ReasonRequest, RequestBody
from app.extraction.definition import parse_extractor
from app.http.auth.access import Admin, AnyRole, Auditor, ServerDep, ServiceDep, Writer
from app.http.paging import Page
from app.http.uploads import Upload, receive_upload, upload_schema
from app.records.catalog import controls, engines, extractors, principals
from app.state import catalog
from app.state.catalog import EngineView, ExtractorView, KeyView, PersonView
from app.state.controls import ControlsChange, list_controls
from inference.loading import open_engine
from inference.probe import ProbeReport, probe
from ledger.format.contents import Contents
from ledger.format.events import Controls, Role

router = APIRouter(prefix="/v1", tags=["catalog"])


class ModelRetirementRequest(ReasonRequest):
    model: str
    """Its name, or the SHA-256 of its weights."""


class ControlsRequest(ReasonRequest, Controls):
    """A control that is left out stays as it is."""

    model_config = ConfigDict(extra="forbid", defer_build=False)


class ProbeRequest(RequestBody):
    quick: bool = False
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0


class KeyRequest(RequestBody):
    role: Role
    name: str | None = None
    """Who or what holds it. Explanations show this name."""
    expires: str | None = None
    """A time, the last day on which the key works, or a span such as `90d` or `12h`."""


@router.get("/extractors")
def list_extractors(service: ServiceDep, _: AnyRole) -> Page[ExtractorView]:
    """Lists every extractor version, oldest first."""
    return Page(items=extractors.list_available(service.ledger))


@router.post("/extractors", status_code=201, openapi_extra=upload_schema())
async def register_extractor(
    request: Request, server: ServerDep, caller: Writer, candidate: bool = False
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

    return await receive_upload(request, server.upload_budget, register)


@router.post("/extractors/{version_id}/retirement")
def retire_extractor(
    version_id: str, body: ReasonRequest, service: ServiceDep, caller: Admin
) -> ExtractorView:
    """Stops new extractions with NAME@VERSION. What it concluded stays on record."""
    version = extractors.retire(service.ledger, version_id, body.reason, actor=caller.id)
    return catalog.view_extractor(version, Contents(service.ledger.parts))


@router.get("/controls")
def list_control_changes(service: ServiceDep, _: AnyRole) -> Page[ControlsChange]:
    """Lists every change of controls, oldest first. An extractor's last one is in force."""
    return Page(items=list_controls(service.ledger))


@router.post("/extractors/{name}/controls")
def set_controls(
    name: str, body: ControlsRequest, service: ServiceDep, caller: Admin
) -> ControlsChange:
    """Sets controls on every version of an extractor, present and future."""
    changes = body.model_dump(exclude_unset=True, exclude={"reason"})
    return controls.set_controls(service.ledger, name, changes, body.reason, actor=caller.id)


@router.get("/models")
def list_models(service: ServiceDep, _: AnyRole) -> Page[EngineView]:
    """Lists every model on record, once for each engine that ran it, with its probes."""
    return Page(items=catalog.list_engines(service.ledger))


@router.post("/models/retirement")
def retire_model(
    body: ModelRetirementRequest, service: ServiceDep, caller: Admin
) -> Page[EngineView]:
    """Stops new extractions with a model. What it concluded stays on record."""
    return Page(
        items=engines.retire_model(service.ledger, body.model, body.reason, actor=caller.id)
    )


@router.post("/probes", status_code=201)
def probe_engine(
    service: ServiceDep, caller: Admin, body: ProbeRequest | None = None
) -> ProbeReport:
    """Tests that the engine's bits depend on the request alone, and records the result."""
    body = body or ProbeRequest()
    # A probe changes the batch size and thread count, so it needs an engine of its own.
    with contextlib.closing(open_engine(service.settings.engine_options)) as engine:
        report = probe(engine, quick=body.quick, seed=body.seed)
        engines.record_probe(service.ledger, engine.info, report, actor=caller.id)
    return report


@router.get("/keys")
def list_keys(service: ServiceDep, _: Auditor) -> Page[KeyView]:
    """Lists API keys, including revoked ones, without their secrets."""
    return Page(items=catalog.list_keys(service.ledger))


@router.post("/keys", status_code=201)
def create_key(body: KeyRequest, service: ServiceDep, caller: Admin) -> principals.NewKey:
    """Creates an API key. Its secret is returned only here."""
    return principals.create_key(
        service.ledger, body.role, body.name, actor=caller.id, expires=body.expires
    )


@router.post("/keys/{key_id}/revocation")
def revoke_key(key_id: str, service: ServiceDep, caller: Admin) -> KeyView:
    """Revokes an API key, with immediate effect."""
    return principals.revoke_key(service.ledger, key_id, actor=caller.id)


@router.get("/people")
def list_people(service: ServiceDep, _: Auditor) -> Page[PersonView]:
    """Lists everyone who has signed on or sent a bearer token, with their last roles."""
    return Page(items=catalog.list_people(service.ledger))
