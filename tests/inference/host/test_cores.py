import os
import sys
import threading

import pytest

from inference.host.cores import NICENESS, lower_engine_priority
from inference.loading import EngineOptions, open_engine


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a priority for each thread")
def test_an_engine_gives_way_and_its_caller_does_not(tiny, monkeypatch):
    def niceness(thread):
        return os.getpriority(os.PRIO_PROCESS, thread.native_id)

    others, usual = set(threading.enumerate()), niceness(threading.current_thread())
    engine = open_engine(EngineOptions(model=str(tiny), threads=3))
    try:
        its = [each for each in threading.enumerate() if each not in others]
        # Other tests' engines keep their priority.
        monkeypatch.setattr(threading, "enumerate", lambda: [threading.current_thread(), *its])
        lower_engine_priority()
        assert [niceness(each) for each in its] == [min(19, usual + NICENESS)] * 3
        assert niceness(threading.current_thread()) == usual
    finally:
        engine.close()
