from tests.released.steps import answering, extract, onrecord, register

CROSSING = """\
name: crossing
review_below: 0
fields:
  toll: {type: money, label: false}
"""


def ticket(number):
    return f"Bridge ticket\nCash {number + 10}.00\nToll {number}.40\n"


def story():
    register(CROSSING)
    reviewed = []
    with answering(toll=None) as remote:
        for number in range(1, 6):
            reviewed.append(extract("toll.txt", ticket(number), extractor="crossing", **remote))
            onrecord("correct", reviewed[-1], f"toll={number}.40", "--reason", "As printed.")
    [first] = onrecord("train", "--extractor", "crossing")
    assert first["head"]["fields"] == ["toll"]
    extract("toll.txt", ticket(7), extractor="crossing")
    onrecord("erase", reviewed[0], "--reason", "On request.", "--yes")
    onrecord("heads", "erase", "--learned-from", reviewed[0], "--reason", "On request.", "--yes")
    extract("toll.txt", ticket(8), extractor="crossing")
