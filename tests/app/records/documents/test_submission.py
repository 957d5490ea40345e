import pytest

from app.records.documents.submission import read_submission
from tests.harness import refused


@pytest.mark.parametrize(
    "metadata", ["[1]", "{", '{"a": NaN}', '{"a":' * 20 + "1" + "}" * 20, "[" * 9000, " " * 20_000]
)
def test_bad_metadata_is_refused(metadata):
    with refused("invalid_request"):
        read_submission(b"Total 9.00", metadata=metadata)


def test_a_refusal_names_the_file():
    with refused("empty") as caught:
        read_submission(b"", file_name="scan.txt")
    assert caught.value.detail.startswith("scan.txt: ")
