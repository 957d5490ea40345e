"""The editor, in which an extractor is written as a form or as YAML."""

import re
from http import HTTPStatus

from fastapi import APIRouter, Request, Response

from app.console.authenticator import FormDep
from app.console.rendering import page, redirect
from app.console.view_models.extractors import form as forms
from app.console.view_models.extractors.family import Family, find_family, list_families
from app.extraction.definition import parse_extractor
from app.extraction.spec.extractor import Extractor
from app.extraction.spec.writing import Data, to_data, to_yaml
from app.http.auth.access import ServiceDep, Writer
from app.records.catalog import extractors
from ledger.store.ledger import Ledger
from onrecord.errors import Code, RefusalError

ORIGIN = "The definition"
# The lines of a file that the form wrote mean nothing to whoever filled it in.
PLACE = re.compile(rf"^{ORIGIN}(, line \d+)?: ")

router = APIRouter(prefix="/console/editor")


@router.get("")
def editor_page(
    request: Request,
    service: ServiceDep,
    _: Writer,
    extractor: str | None = None,
    version: int | None = None,
) -> Response:
    if extractor is None:
        return _render(request, None, "", forms.BLANK, forms.draft_of(forms.BLANK))
    family = find_family(extractor, service)
    data = to_data((family.shown if version is None else family.version(version)).definition)
    return _render(request, family, to_yaml(data), data, forms.draft_of(data))


@router.post("")
def save_extractor(
    request: Request,
    service: ServiceDep,
    caller: Writer,
    form: FormDep,
    extractor: str | None = None,
) -> Response:
    """`source` is the YAML as typed, or else the definition that the form's boxes change."""
    family = None if extractor is None else find_family(extractor, service)
    source, action = str(form.get("source", "")).replace("\r\n", "\n"), form.get("action")
    draft, base = forms.read_draft(form) if form.get("view") == "form" else None, forms.BLANK
    try:
        if source.strip():
            base = to_data(_parse(source))
        text = to_yaml(forms.apply_draft(draft, base)) if draft else source
        if action == "yaml":
            return _render(request, family, text, base, None)
        if action == "form":
            return _render(request, family, source, base, forms.draft_of(base))
        definition = _parse(text)
        is_new = _require_own_name(service.ledger, definition, family)
        is_candidate = action == "candidate" and not is_new
        saved = extractors.register(
            service.ledger, definition, actor=caller.id, candidate=is_candidate
        )
    except RefusalError as refusal:
        error = PLACE.sub("", refusal.detail) if draft else refusal.detail
        return _render(request, family, source, base, draft, error)
    if saved.candidate:
        return redirect(f"/console/extractors/{saved.name}/versions", compare=saved.version)
    return redirect(f"/console/extractors/{saved.name}")


def _parse(source: str) -> Extractor:
    return parse_extractor(source.encode(), ORIGIN)


def _require_own_name(ledger: Ledger, definition: Extractor, family: Family | None) -> bool:
    """Returns whether the name is new. Another extractor's would replace that one unnoticed."""
    if family and family.name == definition.name:
        return False
    if definition.name in list_families(ledger):
        detail = f"There is an extractor named {definition.name} already. Choose another name."
        raise RefusalError(Code.INVALID_EXTRACTOR, detail)
    return True


def _render(
    request: Request,
    family: Family | None,
    source: str,
    base: Data,
    draft: forms.Draft | None,
    error: str | None = None,
) -> Response:
    return page(
        request,
        "extractors/editor.html",
        HTTPStatus.UNPROCESSABLE_ENTITY if error else HTTPStatus.OK,
        family=family,
        source=source,
        draft=draft,
        other_keys=forms.other_keys(base),
        forms=forms,
        error=error,
        is_unsaved=request.method == "POST",
    )
