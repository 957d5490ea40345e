import json

import pytest

from app.extraction.builtin import built_in
from app.extraction.evaluate.scoring import summarise
from ledger.format.fields import Field
from tests.e2e.conftest import SMALL_MODEL, Installation, eventually, none_pending

pytestmark = pytest.mark.real_model


def test_the_demo_tells_the_whole_story_in_a_ledger_of_its_own(tmp_path):
    shown = Installation(tmp_path, SMALL_MODEL).run("demo").stdout

    assert "2026-04-03" in shown and "because the model quoted" in shown
    assert shown.count("identical") == 4
    assert not (tmp_path / "home").exists()


def test_public_receipts_get_the_same_bits_over_rest_in_a_batch_as_alone(tmp_path, test_data):
    lines = (test_data / "receipts.jsonl").read_text().splitlines()[:8]
    receipts = [json.loads(line) for line in lines]
    installed = Installation(tmp_path, SMALL_MODEL)

    with installed.server() as (_, client):
        query = {"extractor": "receipt", "locale": "en_MY"}
        urls = [
            client.post("/v1/documents", params=query, content=receipt["text"]).headers["Location"]
            for receipt in receipts
        ]
        eventually(lambda: none_pending(client))
        installed.run("reextract", "--all", ONRECORD_MAX_BATCH="1", ONRECORD_THREADS="1")
        explanations = [client.get(f"{url}/explanation").json() for url in urls]

    items, batch_sizes = [], set()
    for receipt, explanation in zip(receipts, explanations, strict=True):
        calls = (each["calls"] for each in explanation["extractions"])
        for together, alone in zip(*calls, strict=True):
            assert together["output_token_ids"] == alone["output_token_ids"]
            assert together["logits_digest"] == alone["logits_digest"]
            batch_sizes.add(
                (max(together["conditions"]["batch_sizes"]), *alone["conditions"]["batch_sizes"])
            )
        fields = {
            name: Field(**each) for name, each in explanation["conclusions"][0]["fields"].items()
        }
        for field in fields.values():
            assert all(receipt["text"][at.start : at.end] == field.quote for at in field.evidence)
        items.append((receipt["id"], receipt["gold"], fields))
    assert max(batch_sizes)[0] > 1 and {sizes[1:] for sizes in batch_sizes} == {(1,)}
    assert summarise(built_in("receipt"), items, locale="en_MY").overall.accuracy >= 0.5
