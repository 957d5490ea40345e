from inference.engine import Exchange
from inference.openai.usage import _without_usage

BODY = """ {"id" : "a\\"},",
  "usage":%s,"choices": [{"text": "é\\u00e9 \\"usage\\": 1", "logprob": -1.50E-7, "usage": 1}],
  "tim\\u0069ngs": %s }
"""


def stored(response):
    exchange = Exchange(status=200, response=response, problem=None, running_ms=1)
    return _without_usage(exchange).response


def test_what_is_withheld_is_marked_and_every_other_byte_stays():
    sent = BODY % ('{"cached_tokens": 876, "note": "},"}', "[876]")
    assert stored(sent) == BODY % ('"[withheld]"', '"[withheld]"')
    for other in ('{"message": "Busy."}', "<h1>Bad gateway</h1>", sent[:50]):
        assert stored(other) == other
