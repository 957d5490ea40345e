import re
from pathlib import Path
from typing import get_args

from app.extraction.definition import parse_extractor
from app.extraction.spec.extractor import Extractor, FieldSpec, ScalarType

MANUAL = (Path(__file__).parents[3] / "docs" / "extractors.md").read_text(encoding="utf-8")


def test_the_manuals_extractor_is_valid():
    source = re.search(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)[1]
    assert parse_extractor(source.encode(), "manual").checks


def test_the_manual_names_every_key_and_type():
    names = {*Extractor.model_fields, *FieldSpec.model_fields, *get_args(ScalarType)}
    assert {name for name in names if not re.search(f"`{name}:?`", MANUAL)} == set()
