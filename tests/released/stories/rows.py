from tests.released.steps import answering, extract, onrecord, register

CRATES = """\
name: crates
review_below: 0
fields:
  items: {type: list, fields: {name: text, amount: money}}
"""


def slip(number):
    return f"2 Pear juice {number}.00\nCrate deposit 0.50\nTotal {number}.50\n"


def story():
    register(CRATES)
    with answering(items=[]) as remote:
        for number in range(1, 6):
            document = extract("slip.txt", slip(number), extractor="crates", **remote)
            onrecord("correct", document, "items.1=", "--reason", "A deposit is no item.")
    [trained] = onrecord("train", "--extractor", "crates")
    assert trained["head"]["fields"] == ["items"]
    extract("slip.txt", slip(7), extractor="crates")
