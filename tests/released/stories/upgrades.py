"""A candidate version that is promoted and rolled back, with a spot check on its documents."""

from pathlib import Path

from tests.released.steps import answering, extract, onrecord, register

TOLL = "name: toll\nreview_below: 0\nspot_check: 1\nfields:\n  fee: {type: money, label: false}\n"


def story():
    register(TOLL)
    Path("toll.yaml").write_text(f"{TOLL}max_error: 0.1\n")
    with answering(fee="4.00") as remote:
        id_ = extract("toll.txt", "Axles 2\nFee 4.00\n", extractor="toll", **remote)
        onrecord("approve", id_, "--reason", "Checked.")
        onrecord("reextract", id_, "--extractor", "toll.yaml", "--candidate", **remote)
    onrecord("promote", "toll@2", "--reason", "It states an error rate.")
    onrecord("train", "--extractor", "toll")
    onrecord("rollback", "toll@2", "--reason", "Too few reviews.")
