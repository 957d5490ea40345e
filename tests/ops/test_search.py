import pytest

from ops.benchmark.peer import PeerRun, PeerSetting
from ops.benchmark.search import best_setting


def test_the_search_keeps_each_gain_and_outlives_a_failed_trial():
    def trial(setting):
        if setting.kv_unified:
            raise ConnectionResetError("the server went away")
        seconds = 20 - setting.slots - setting.ngram - (setting.weight_format == "Q8_0")
        return PeerRun(1.0, seconds, ["{}"], 300, 70, 0)

    search, rows = best_setting(trial, 48), []
    with pytest.raises(StopIteration) as end:
        while True:
            rows.append(next(search))
    assert end.value.value == PeerSetting("Q8_0", 8, ngram=True)
    assert len(dict(rows)) == len(rows) == 7
    failed = dict(rows)["trial of llama.cpp (Q8_0, 8 slots, unified cache)"]
    assert failed == "failed: the server went away"
