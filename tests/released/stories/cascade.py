from tests.released.steps import answering, extract, register

FARE = """\
name: fare
review_below: 1
cascade: "openai:m"
fields:
  fare: {type: money, label: false}
"""


def story():
    register(FARE)
    with answering(fare="2.00") as remote:
        second = {"cascade_models": "openai:m", "cascade_url": remote["engine_url"]}
        extract("fare.txt", "Ferry 7.40\nBicycle 2.00\nDog 1.10\n", extractor="fare", **second)
