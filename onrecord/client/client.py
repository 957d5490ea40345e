"""The client's operations."""

import json
import time
import uuid
from collections.abc import Iterator, Mapping
from datetime import date
from decimal import Decimal
from os import PathLike
from pathlib import Path
from typing import Any, Self, TypedDict, TypeVar, Unpack, overload
from urllib.parse import quote

import httpx2
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from onrecord.client.models import Change, Conclusion, Document, Explanation
from onrecord.client.transport import ClientError, Transport
from onrecord.errors import Code

Model = TypeVar("Model", bound=BaseModel)
Data = TypeVar("Data")
File = str | PathLike[str] | bytes
Values = dict[str, Any]
RangeEnd = Decimal | float | date | str | None

# Proxies commonly drop a request that is silent for 60 seconds. A longer wait goes on by polling.
MAX_HELD_SECONDS = 25
POLL_SECONDS = 1.0
# A scan is read before the upload is answered, which can take minutes.
TIMEOUT = httpx2.Timeout(300, connect=10)


class Upload(TypedDict, total=False):
    extractor: str
    locale: str | None
    reference: str | None
    metadata: Mapping[str, Any] | None
    file_name: str | None
    password: str | None
    idempotency_key: str | None
    wait: float


class Filters(TypedDict, total=False):
    reference: str
    status: str
    extractor: str
    since: str | date
    until: str | date
    values: Mapping[str, object]
    metadata: Mapping[str, object]
    state: str
    text: str
    ranges: Mapping[str, tuple[RangeEnd, RangeEnd]]


class Client:
    """A connection to an onrecord server. Threads may share it. The key selects the workspace.

    Give your own `http` for other timeouts, a proxy or a private certificate authority.
    """

    def __init__(
        self, url: str, key: str, *, retries: int = 8, http: httpx2.Client | None = None
    ) -> None:
        self._http, self._owns_http = http or httpx2.Client(timeout=TIMEOUT), http is None
        self._request = Transport(self._http, url, key, retries).request
        self._versions: dict[type[BaseModel], str] = {}

    def close(self) -> None:
        if self._owns_http:
            self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @overload
    def extract(
        self, file: File, into: type[Model], **options: Unpack[Upload]
    ) -> Conclusion[Model]: ...
    @overload
    def extract(self, file: File, **options: Unpack[Upload]) -> Conclusion[Values]: ...
    def extract(
        self, file: File, into: type[BaseModel] | None = None, **options: Unpack[Upload]
    ) -> Conclusion[Any]:
        """Sends a file, by its path or as bytes, and waits up to `wait` seconds (300).

        The class `into` says what to extract, unless `extractor` names one on the server.
        """
        _refuse_unknown(options, Upload.__annotations__)
        content = file if isinstance(file, bytes) else Path(file).read_bytes()
        name = options.get("file_name") or ("file" if isinstance(file, bytes) else Path(file).name)
        wait, metadata = options.get("wait", 300), options.get("metadata")
        deadline = time.monotonic() + wait
        query = {
            "extractor": options.get("extractor") or self._version_of(into),
            "locale": options.get("locale"),
            "wait": min(wait, MAX_HELD_SECONDS),
        }
        form = {
            "reference": options.get("reference"),
            "metadata": json.dumps(to_jsonable_python(dict(metadata))) if metadata else None,
            "password": options.get("password"),
        }
        document = self._request(
            "POST",
            "/v1/documents",
            query,
            {"Idempotency-Key": options.get("idempotency_key") or str(uuid.uuid4())},
            files={"file": (name, content, "application/octet-stream")},
            data={key: value for key, value in form.items() if value is not None},
        )
        return self._wait(document, into, str(query["extractor"]), deadline)

    def _version_of(self, into: type[BaseModel] | None) -> str:
        """Registers the class as a candidate, which displaces nobody's extractor of that name."""
        if into is None:
            raise TypeError("Give a Pydantic class to extract into, or extractor=NAME.")
        if into not in self._versions:
            schema = into.model_json_schema()
            found = self._request("POST", "/v1/extractors", {"candidate": True}, json=schema)
            self._versions[into] = f"{found['name']}@{found['version']}"
        return self._versions[into]

    @overload
    def conclusion(
        self, document_id: str, into: type[Model], *, extractor: str | None = None, wait: float = 0
    ) -> Conclusion[Model]: ...
    @overload
    def conclusion(
        self, document_id: str, *, extractor: str | None = None, wait: float = 0
    ) -> Conclusion[Values]: ...
    def conclusion(
        self,
        document_id: str,
        into: type[BaseModel] | None = None,
        *,
        extractor: str | None = None,
        wait: float = 0,
    ) -> Conclusion[Any]:
        """The current conclusion, after waiting up to `wait` seconds while it is pending."""
        deadline = time.monotonic() + wait
        return self._wait(self._request("GET", _path(document_id)), into, extractor, deadline)

    def _wait(
        self, document: Values, into: type[BaseModel] | None, extractor: str | None, deadline: float
    ) -> Conclusion[Any]:
        while (found := _pick(document, extractor))["status"] == "pending":
            if (remaining := deadline - time.monotonic()) <= 0:
                break
            time.sleep(min(POLL_SECONDS, remaining))
            document = self._request("GET", _path(document["document_id"]))
        return _conclusion(found, into)

    def documents(self, **filters: Unpack[Filters]) -> Iterator[Document]:
        """Yields every match in order of arrival, as things stood at the first page."""
        query = _query(filters)
        while True:
            page = self._request("GET", "/v1/documents", query)
            yield from map(Document.model_validate, page["items"])
            if page["next_cursor"] is None:
                return
            query["cursor"] = page["next_cursor"]

    def explain(
        self, document_id: str, *, field: str | None = None, as_of: int | str | date | None = None
    ) -> Explanation:
        """What was concluded and why: now, or as of a position, a day or a time."""
        query = {"field": field, "as_of": to_jsonable_python(as_of)}
        found = self._request("GET", f"{_path(document_id)}/explanation", query)
        return Explanation.model_validate(found)

    def correct(
        self, conclusion: Conclusion[Data], values: Mapping[str, object], *, reason: str
    ) -> Conclusion[Data]:
        """Sets values by their paths; None means absent. Refused if the conclusion is stale."""
        fields = to_jsonable_python(dict(values))
        return self._review(conclusion, "corrections", {"fields": fields, "reason": reason})

    def approve(self, conclusion: Conclusion[Data], *, reason: str) -> Conclusion[Data]:
        """Accepts the values as they stand. Refused if the conclusion is stale."""
        return self._review(conclusion, "approvals", {"reason": reason})

    def _review(self, seen: Conclusion[Data], action: str, body: Values) -> Conclusion[Data]:
        # The revision is what makes this safe to repeat.
        body |= {"extractor": seen.extractor, "revision": seen.revision}
        found = self._request("POST", f"{_path(seen.document_id)}/{action}", json=body)
        return _conclusion(found, seen._into)

    def changes(
        self, after: int | None = None, *, follow: bool = False, **filters: Unpack[Filters]
    ) -> Iterator[Change]:
        """Yields each change after a position, or from the start. With `follow` it never ends."""
        query = _query(filters)
        while True:
            page = self._request("GET", "/v1/changes", query | {"after": after})
            yield from map(Change.model_validate, page["items"])
            after = page["position"]
            if not page["has_more"]:
                if not follow:
                    return
                time.sleep(POLL_SECONDS)


def _path(document_id: str) -> str:
    return f"/v1/documents/{quote(document_id, safe='')}"


def _refuse_unknown(given: Mapping[str, object], known: Mapping[str, object]) -> None:
    if unknown := sorted(given.keys() - known.keys()):
        raise TypeError(f"There is no option {unknown[0]!r}. There are: {', '.join(known)}.")


def _query(filters: Filters) -> Values:
    _refuse_unknown(filters, Filters.__annotations__)
    query: Values = to_jsonable_python({**filters, "ranges": None})
    query["range"] = [
        f"{field}={_range_end(low)}..{_range_end(high)}"
        for field, (low, high) in (filters.get("ranges") or {}).items()
    ]
    for name, parameter in (("values", "value"), ("metadata", "metadata")):
        query[parameter] = [
            f"{key}={value if isinstance(value, str) else json.dumps(value)}"
            for key, value in (query.pop(name, None) or {}).items()
        ]
    return query


def _range_end(end: RangeEnd) -> str:
    """None is an open end. The API takes no exponent."""
    if isinstance(end, Decimal | float):
        return f"{Decimal(str(end)):f}"
    return "" if end is None else str(end)


def _pick(document: Values, extractor: str | None) -> Values:
    name = extractor and extractor.partition("@")[0]
    found: list[Values] = [x for x in document["conclusions"] if name in (None, x["extractor"])]
    if len(found) != 1:
        names = ", ".join(each["extractor"] for each in document["conclusions"]) or "none"
        detail = f"Name one of the extractors of {document['document_id']}. It has: {names}."
        raise ClientError(Code.EXTRACTOR_NEEDED if found else Code.UNKNOWN_CONCLUSION, detail)
    return found[0]


def _conclusion(found: Values, into: type[BaseModel] | None) -> Conclusion[Any]:
    conclusion: Conclusion[Any] = Conclusion.model_validate(found)
    conclusion._into = into
    return conclusion
