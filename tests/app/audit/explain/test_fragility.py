import asyncio
import io
import zipfile

import pytest

from app.audit.explain.fragility import describe_chance, measure_documents, summarise
from app.audit.verify.bundle_writer import make_bundle
from app.records.documents.extraction.extract import extract
from app.state.search import Filter, search
from inference.engine import Choice
from tests.app.api.conftest import Client, problem
from tests.app.console.conftest import Visitor
from tests.harness import ANSWER, ForcedAnswerEngine

# The chance that normal noise of the mean size 0.02 exceeds each margin.
CHANCES = {0.0: 0.5, 0.025: 0.159296, 0.05: 0.023037}


class NearTieEngine(ForcedAnswerEngine):
    """Reports a runner-up that lost by the given margin at the first byte of each given text."""

    def __init__(self, engine, contests, **others):
        super().__init__(engine, ANSWER)
        self._contests, self._others = contests, others

    async def generate(self, request):
        answer = await super().generate(request)
        plain = {"runner_up": None, "margin": None, **self._others}
        steps = [step.model_copy(update=plain) for step in answer.steps]
        for text, (rival, margin) in self._contests.items():
            index = next(i for i, step in enumerate(steps) if step.end > answer.text.index(text))
            contest = {"runner_up": Choice(token_id=9, text=rival), "margin": margin}
            steps[index] = steps[index].model_copy(update=contest)
        return answer.model_copy(update={"steps": tuple(steps)})


def contested(harness, contests, **others):
    job = harness.send()
    asyncio.run(
        extract(harness.ledger, NearTieEngine(harness.service.engine, contests, **others), job)
    )
    return job.document_id


def chances(harness, document_id, **more):
    [found] = harness.explain(document_id, **more).fragility
    return found.chance, {field.field: field.chance for field in found.fields}


def test_each_field_has_the_chance_of_its_own_tokens(harness):
    contests = {"9.00": ("5", 0.025), "Quince": ("D", 0.05), "Cafe": ("\\", 0.0), "14": ("2", 0.1)}
    document_id = contested(harness, contests | {"otal": ("x", 0.0)})
    [found] = harness.explain(document_id).fragility
    shop, date, total = found.fields

    assert total.chance == pytest.approx(CHANCES[0.025], abs=1e-4)
    assert shop.chance == pytest.approx(1 - 0.5 * (1 - CHANCES[0.05]), abs=1e-4)
    assert found.chance == pytest.approx(1 - (1 - shop.chance) * (1 - total.chance), abs=1e-4)
    assert [(e.chosen, e.runner_up, e.margin) for e in total.knife_edges] == [("9", "5", 0.025)]
    assert (date.knife_edges, date.least_margin, describe_chance(date.chance)) == (
        (),
        0.1,
        "under 0.01%",
    )
    assert list(chances(harness, document_id, field="total")[1]) == ["total"]


def test_a_runner_up_that_leads_to_the_same_value_is_no_risk(harness):
    document_id = contested(harness, {"Quince": ("Qui", 0.0)})
    assert chances(harness, document_id) == (0, {"shop": 0, "date": 0, "total": 0})


def test_a_corrected_field_is_safe_from_then_on_and_an_erased_one_is_gone(harness):
    document_id = contested(harness, {"9.00": ("5", 0.0)})
    before = harness.head
    harness.correct(document_id, total="50.00")
    assert chances(harness, document_id) == (0, {"shop": 0, "date": 0})
    assert chances(harness, document_id, as_of=before)[0] == 0.5
    harness.erase(document_id)
    assert harness.explain(document_id, as_of=before).fragility == ()


@pytest.mark.parametrize(("bound", "chance"), [(0.0, None), (0.05, None), (3.0, 0)])
def test_margins_that_a_server_did_not_tell_are_not_taken_for_wide(harness, bound, chance):
    document_id = contested(harness, {}, least_margin=bound)
    assert chances(harness, document_id) == (chance, dict.fromkeys(ANSWER, chance))


def test_the_ledger_adds_up_the_same_by_every_way_in(harness):
    first, _ = (contested(harness, {"9.00": ("5", 0.0), "14": ("2", 1.0)}) for _ in range(2))
    contested(harness, {}, least_margin=0.0)
    harness.extract(answer="no JSON, so nothing is concluded")

    def summary(noise):
        documents = search(harness.ledger, Filter(), harness.head)
        return summarise(
            measure_documents(harness.ledger, documents, Filter(), noise), harness.head, noise
        )

    found = summary(0.02)
    assert (found.measured, found.unmeasured, found.knife_edges) == (2, 1, 2)
    assert (found.expected, found.chance) == (1, 0.75)
    assert [(each.field, each.expected) for each in found.fields if each.expected] == [("total", 1)]
    assert summary(0.8).knife_edges == 4
    assert summary(0.8).fields[1].expected == pytest.approx(2 * CHANCES[0.025], abs=1e-4)

    with Client(harness) as client:
        page = client.get("/v1/fragility?limit=2").json()
        rest = client.get("/v1/fragility", params={"cursor": page["next_cursor"]}).json()
        assert [each["chance"] for each in page["items"] + rest["items"]] == [0.5, 0.5, None]
        served = client.get("/v1/fragility/summary?noise=0.8").json()
        assert served == summary(0.8).model_dump(mode="json")
        for noise in ("0", "nan", "1e9"):
            assert problem(client.get(f"/v1/fragility?noise={noise}"))[1] == "invalid_request"

    bundle = zipfile.ZipFile(io.BytesIO(make_bundle(harness.ledger, harness.service.signer, first)))
    with Visitor(harness) as visitor:
        visitor.sign_in("auditor")
        pages = visitor.get(f"/console/documents/{first}").text, bundle.read("report.html").decode()
    for page in pages:
        assert "would have concluded otherwise is 50%" in page
        assert "&#39;9&#39; beat &#39;5&#39; by 0.000" in page
