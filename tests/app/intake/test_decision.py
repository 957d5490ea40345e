import numpy as np
import pytest

from app.extraction.builtin import built_in
from app.intake.decision import decide, decide_by_head
from app.intake.kind_head import score
from app.intake.kinds import Kind, Name
from tests.app.intake.files import invoice

EXTRACTORS = [built_in(name) for name in ("receipt", "invoice", "nda")]


@pytest.mark.parametrize(
    ("name", "kinds"),
    [
        ("credit note", ["invoice"]),
        ("Tax Invoice", ["receipt", "invoice"]),
        ("mutual non-disclosure agreement", ["nda"]),
        ("lease agreement", []),
        ("", []),
    ],
)
def test_a_name_fits_a_description(name, kinds):
    assert [each.name for each in EXTRACTORS if Kind.of(each).fits(name)] == kinds


def test_what_fits_no_kind_is_not_forced_into_the_nearest():
    assert (
        decide(EXTRACTORS, "Payslip\nTax 420.00\nNet 2,480.00", Name("payslip"), None).extractor
        is None
    )


def test_shared_words_outweigh_a_guess_but_not_a_clear_name():
    text = "Rechnung\nKundennummer, Lieferdatum\nArtikel Menge Preis Betrag"
    text += "\nNettosumme, MwSt, Gesamtbetrag"
    assert decide(EXTRACTORS, text, Name("report", 0.1), None).extractor == "invoice"
    assert decide(EXTRACTORS, text, Name("packing list", 0.8), None).extractor is None


def test_a_rule_that_overrules_the_model_is_named_and_doubted():
    decision = decide(EXTRACTORS, invoice("A-101"), Name("confidentiality agreement"), None)
    assert decision[:1] + decision[2:] == ("invoice", "rule", True)


def test_a_head_decides_alone_only_if_it_knows_every_kind_and_the_document_is_typical():
    random = np.random.default_rng(0)
    centres = dict(zip(("invoice", "nda", "new"), random.integers(-99, 99, (3, 200)), strict=True))
    noise = random.integers(-40, 40, (5, 200))
    examples = {name: list(centres[name] + noise) for name in ("invoice", "nda")}
    typical, other = score(examples, centres["nda"]), score(examples, centres["new"])
    assert decide_by_head(typical, ["invoice", "nda"]).extractor == "nda"
    assert decide_by_head(typical, ["invoice", "nda", "receipt"]) is None
    assert decide_by_head(other, ["invoice", "nda"]) is None
    assert decide(EXTRACTORS, "Flour", Name("recipe"), other).extractor is None
    assert decide(EXTRACTORS, "Cash", Name("receipt"), typical).extractor == "receipt"
