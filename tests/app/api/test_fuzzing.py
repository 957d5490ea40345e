"""Schemathesis against the OpenAPI description. Set FUZZ_EXAMPLES for a longer run."""

import os
import random
from collections import defaultdict

import requests
import schemathesis
from hypothesis import Phase, given, settings
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import content_type_conformance, response_schema_conformance

from app.records.catalog.principals import create_key
from app.records.documents import retention
from tests.app.api.conftest import listening
from tests.harness import BILL

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", "4"))
CHECKS = [not_a_server_error, content_type_conformance, response_schema_conformance]
# A probe takes seconds.
LEFT_OUT = {"probe_engine"}


class KnownIds:
    """Real ids and names to put among generated input, which would otherwise end at a 404."""

    def __init__(self, harness):
        self.harness, self.random = harness, random.Random(0)
        self.document_id = harness.extract()
        self.extraction_id = harness.reextract(self.document_id, candidate=True)
        self.key_id = create_key(harness.ledger, "writer", None, actor=harness.actor).key_id
        self.version_id = harness.register(BILL.replace("bill", "spare")).id

    def values(self, operation):
        harness, document_id, hold_id = self.harness, self.document_id, None
        if "retention" in operation["tags"]:
            document_id = harness.send().document_id
        if operation["operationId"] == "reinstate_document":
            retention.withdraw(harness.ledger, document_id, "Wrong file.", actor=harness.actor)
        if operation["operationId"] == "release_hold":
            hold_id = retention.place_hold(
                harness.ledger, document_id, "Suit.", actor=harness.actor
            ).hold_id
        return {
            **{name: getattr(self, name) for name in ("extraction_id", "key_id", "version_id")},
            "document_id": document_id,
            "hold_id": hold_id,
            "left": document_id,
            "revision": harness.conclusion(document_id).revision,
            "extractor": "bill",
            "locale": "en_GB",
            "reason": "Because.",
            "field": "total",
            "value": "total=9.00",
            "position": 3,
            "old_size": 3,
            **dict.fromkeys(("as_of", "since", "until"), "2999-01-01"),
            **dict.fromkeys(("right", "cursor", "model", "metadata", "new_size", "key")),
        }

    def mix_into(self, case):
        values = self.values(case.operation.definition.raw)
        for given_ in (case.path_parameters, case.query, case.body):
            for name in sorted(given_.keys() & values.keys()) if isinstance(given_, dict) else ():
                if self.random.random() < 0.85:
                    given_[name] = values[name]
                    if values[name] is None:
                        del given_[name]
        if isinstance(case.body, dict) and isinstance(fields := case.body.get("fields"), dict):
            names = self.random.sample(["shop", "date", "total"], 3)
            case.body["fields"] = dict(zip(names, [*fields.values(), None], strict=False))
        if isinstance(case.query, dict):
            case.query.pop("wait", None)


def test_no_generated_request_is_a_fault_and_every_answer_is_as_described(harness):
    known, statuses = KnownIds(harness), defaultdict(set)
    key = create_key(harness.ledger, "admin", None, actor=harness.actor).key

    def fuzz(operation, mode):
        @given(operation.as_strategy(mode))
        @settings(max_examples=EXAMPLES, phases=[Phase.generate])
        def send(case):
            known.mix_into(case)
            headers = {"Authorization": f"Bearer {key}"}
            response = case.call_and_validate(
                url, session=session, headers=headers, checks=CHECKS, timeout=300
            )
            statuses[operation.definition.raw["operationId"]].add(response.status_code)

        send()

    with listening(harness) as url, requests.Session() as session:
        session.trust_env = False
        schema = schemathesis.openapi.from_dict(session.get(f"{url}/openapi.json").json())
        for operation in (found.ok() for found in schema.get_all_operations()):
            if operation.definition.raw["operationId"] not in LEFT_OUT:
                fuzz(operation, GenerationMode.POSITIVE)
                if operation.body or operation.query:
                    fuzz(operation, GenerationMode.NEGATIVE)

    never_done = {name for name, seen in statuses.items() if min(seen) >= 300}
    assert len(never_done) < len(statuses) / 4, never_done
    harness.assert_consistent()
