from app.extraction.builtin import built_in
from app.extraction.definition import parse_extractor
from app.records.catalog import extractors
from tests.harness import BILL, refused


def test_only_a_changed_extractor_is_a_new_version(harness):
    shop = "  shop: {type: text, max_length: 30}\n"
    reordered = BILL.replace(shop, "") + shop
    assert [harness.register(source).id for source in (BILL, reordered, reordered, BILL)] == [
        "bill@1",
        "bill@2",
        "bill@2",
        "bill@3",
    ]


def test_a_name_means_its_latest_version_in_service(harness):
    second = BILL + "description: second\n"
    harness.register(second)
    assert extractors.resolve(harness.ledger, "bill").id == "bill@2"

    extractors.retire(harness.ledger, "bill@2", "Worse.", actor=harness.actor)
    assert extractors.resolve(harness.ledger, "bill").id == "bill@1"
    with refused("extractor_retired"):
        harness.send(extractor="bill@2")
    with refused("extractor_retired"):
        harness.register(second)


def test_an_upgraded_built_in_is_a_new_version_unless_its_name_was_taken_over(harness, monkeypatch):
    def ship(description):
        changed = built_in("receipt").model_copy(update={"description": description})
        monkeypatch.setattr(extractors, "built_in", lambda _: changed)
        return extractors.resolve(harness.ledger, "receipt").id

    assert [ship("a"), ship("a"), ship("b")] == ["receipt@1", "receipt@1", "receipt@2"]
    harness.register(BILL.replace("bill", "receipt"))
    assert ship("c") == "receipt@3"


def test_a_candidate_version_is_not_what_its_name_means_until_it_is_registered_for_real(harness):
    trial = parse_extractor(f"{BILL}description: trial".encode(), "trial.yaml")

    def register(candidate):
        version = extractors.register(
            harness.ledger, trial, actor=harness.actor, candidate=candidate
        )
        return version.id, extractors.resolve(harness.ledger, "bill").id

    assert register(True) == register(True) == ("bill@2", "bill@1")
    assert register(False) == register(False) == ("bill@3", "bill@3")
    extractors.retire(harness.ledger, "bill@2", "Only a trial.", actor=harness.actor)
    assert register(False) == ("bill@3", "bill@3")
