import itertools
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from inference.runtime.local import LocalEngine
from tests.app.audit.explain.test_fragility import contested

ROOT = Path(__file__).parents[3]


def shapes(path):
    return [element.tag.partition("}")[2] for element in ElementTree.parse(path).getroot()]


def test_repeat_and_temperature_put_nothing_on_record(onrecord, harness, tmp_path):
    size = harness.ledger.size()
    assert "under 25% of runs" in onrecord("lab", "repeat", "--runs", 12, "--tokens", 4).out
    assert "prove nothing" in onrecord("lab", "repeat", "--runs", 3, "--tokens", 1).out
    (tmp_path / "prompts").write_text("one\n\ntwo\n")
    found = onrecord("lab", "temperature", "--prompts", "prompts", "--tokens", 4, "--json").json
    assert (found["temperature"], found["agreement"]) == (0, [1, 1])
    assert harness.ledger.size() == size


def test_a_stack_that_samples_in_secret_is_shown_up(onrecord, tmp_path, monkeypatch):
    generate, seeds = LocalEngine.generate, itertools.count()

    def warmly(engine, request):
        changes = {"temperature": request.parameters.temperature or 5.0, "seed": next(seeds)}
        parameters = request.parameters.model_copy(update=changes)
        return generate(engine, request.model_copy(update={"parameters": parameters}))

    monkeypatch.setattr(LocalEngine, "generate", warmly)
    small = "--runs", 3, "--tokens", 3
    assert "step 0" in onrecord("lab", "repeat", *small).out
    shown = onrecord("lab", "temperature", *small, "--grid", "0.001,5", "--plot", "t.svg").out
    assert "Background temperature: 5" in shown
    assert "Widen it" in shown
    assert shapes(tmp_path / "t.svg").count("circle") == 2


def test_flips_takes_a_model_a_text_and_a_number_of_windows(onrecord, tiny, tmp_path):
    (tmp_path / "text").write_text("Larkspur Garden Supplies, Weir Lane. " * 20)
    arguments = "lab", "flips", "--model", tiny, "--text", "text", "--windows", 2
    found = onrecord(*arguments, "--json", "--plot", "gaps.svg").json
    assert (found["reference"], found["against"], found["tokens"]) == ("float32", "bfloat16", 256)
    assert found["predicted"] == found["f0"] * found["noise"] / 2 > 0
    assert found["observed"] == found["flips"] / 256
    assert shapes(tmp_path / "gaps.svg").count("path") > 40
    assert "0: 0 flips" in onrecord(*arguments, "--reference", "exact", "--against", "exact").out
    (tmp_path / "text").write_bytes(bytes(range(256)))
    assert "text is not plain text" in onrecord(*arguments, status=2).err


def test_survival_draws_the_spread_beside_the_uniform_rate(onrecord, tmp_path):
    shown = onrecord("lab", "survival", "--rate", 0.005, "--spread", 1, "--plot", "s.svg").out
    assert "token 210" in shown
    assert shapes(tmp_path / "s.svg").count("polyline") == 2


def test_fragility_does_not_take_missing_margins_for_safety(onrecord, harness):
    assert "No conclusion" in onrecord("lab", "fragility").out
    contested(harness, {}, least_margin=0.0)
    summary = onrecord("lab", "fragility", "--json").lines[-1]["summary"]
    assert (summary["unmeasured"], summary["chance"]) == (1, None)
    assert "0.00" not in onrecord("lab", "fragility").out


def test_fragility_names_the_knife_edges(onrecord, harness):
    safe, fragile = harness.extract(), contested(harness, {"9.00": ("5", 0.0)})
    *lines, last = onrecord("lab", "fragility", "--noise", 1e-6, "--json").lines
    assert [(line["document_id"], line["chance"]) for line in lines] == [(safe, 0), (fragile, 0.5)]
    assert last["summary"]["expected"] == 0.5
    assert safe not in onrecord("lab", "fragility", "--noise", 1e-6).out
    for command in (["lab", "fragility"], ["lab", "fragility", fragile], ["explain", fragile]):
        assert "'9' over '5' by 0.000" in onrecord(*command).out
    harness.erase(fragile)
    assert "erased" in onrecord("lab", "fragility", fragile, status=1).err


def test_survival_and_fragility_import_no_model(onrecord, harness):
    harness.extract()
    script = (
        "import sys; from app.cli.main import run\n"
        "assert run(['lab', 'survival']) == run(['lab', 'fragility']) == 0\n"
        "assert not {'numba', 'numpy', 'tokenizers', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, cwd=ROOT)


@pytest.mark.parametrize(
    "arguments",
    [
        "flips",
        "flips --text missing",
        "survival --rate nan",
        "survival --rate 0",
        "survival --plot curve.png",
        "survival --plot missing/curve.svg",
        "survival --plot .",
        "fragility --noise -1",
        "temperature --grid 0,1",
        "temperature --grid warm",
        "repeat --precision bfloat16",
        "repeat --runs 1",
    ],
)
def test_wrong_usage_is_refused(onrecord, arguments):
    assert onrecord("lab", *arguments.split(), "--json", status=2).json["error"]["detail"]
