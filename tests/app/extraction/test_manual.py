import re
from pathlib import Path
from typing import get_args

from app.extraction.definition import parse_extractor
from app.extraction.spec.extractor import Extractor, FieldSpec, ScalarType

DOCS = Path(__file__).parents[3] / "docs"
PAGES = ("extractors.md", "schemas.md", "checks.md")
MANUAL = "".join((DOCS / page).read_text(encoding="utf-8") for page in PAGES)


def test_the_manuals_extractors_are_valid():
    sources = re.findall(r"```yaml\n(name: .*?)```", MANUAL, re.DOTALL)
    assert len([parse_extractor(source.encode(), "manual") for source in sources]) >= len(PAGES)


def test_the_manual_names_every_key_and_type():
    names = {*Extractor.model_fields, *FieldSpec.model_fields, *get_args(ScalarType)}
    assert {name for name in names if not re.search(f"`{name}:?`", MANUAL)} == set()
