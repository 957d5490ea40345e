from app.extraction.builtin import built_in
from app.extraction.definition import parse_extractor
from app.records.catalog import extractors
from tests.desk import BILL, refused


def test_only_a_changed_extractor_is_a_new_version(desk):
    shop = "  shop: {type: text, max_length: 30}\n"
    reordered = BILL.replace(shop, "") + shop
    assert [desk.register(source).id for source in (BILL, reordered, reordered, BILL)] == [
        "bill@1",
        "bill@2",
        "bill@2",
        "bill@3",
    ]


def test_a_name_means_its_latest_version_in_service(desk):
    second = BILL + "description: second\n"
    desk.register(second)
    assert extractors.resolve(desk.ledger, "bill").id == "bill@2"

    extractors.retire(desk.ledger, "bill@2", "Worse.", actor=desk.actor)
    assert extractors.resolve(desk.ledger, "bill").id == "bill@1"
    with refused("extractor_retired"):
        desk.send(extractor="bill@2")
    with refused("extractor_retired"):
        desk.register(second)


def test_an_upgraded_built_in_is_a_new_version_unless_its_name_was_taken_over(desk, monkeypatch):
    def ship(description):
        changed = built_in("receipt").model_copy(update={"description": description})
        monkeypatch.setattr(extractors, "built_in", lambda _: changed)
        return extractors.resolve(desk.ledger, "receipt").id

    assert [ship("a"), ship("a"), ship("b")] == ["receipt@1", "receipt@1", "receipt@2"]
    desk.register(BILL.replace("bill", "receipt"))
    assert ship("c") == "receipt@3"


def test_a_candidate_version_is_not_what_its_name_means_until_it_is_registered_for_real(desk):
    trial = parse_extractor(f"{BILL}description: trial".encode(), "trial.yaml")

    def register(candidate):
        version = extractors.register(desk.ledger, trial, actor=desk.actor, candidate=candidate)
        return version.id, extractors.resolve(desk.ledger, "bill").id

    assert register(True) == register(True) == ("bill@2", "bill@1")
    assert register(False) == register(False) == ("bill@3", "bill@3")
    extractors.retire(desk.ledger, "bill@2", "Only a trial.", actor=desk.actor)
    assert register(False) == ("bill@3", "bill@3")
