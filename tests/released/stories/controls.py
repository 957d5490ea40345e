"""A conclusion that waits for two approvers, a revoked approval, and a sealed read."""

from tests.released.steps import answering, extract, onrecord, register


def story():
    register("name: voucher\nfields:\n  total: {type: money}\n")
    limit = ("--second-approver", "total=100", "--decide-once")
    onrecord("controls", "set", "voucher", *limit, "--reason", "The payment policy.")
    with answering(total="250.00") as settings:
        document_id = extract("voucher.txt", "Total 250.00\n", extractor="voucher", **settings)
    onrecord("approve", document_id, "--reason", "It matches the order.")
    onrecord("revoke-approval", document_id, "--reason", "That was another order.")
    onrecord("reads", "seal")
