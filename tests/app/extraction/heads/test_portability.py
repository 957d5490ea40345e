"""Fitting gives the same bytes on any machine, and a stored head the same scores for ever."""

import asyncio
import json
import os
import pickle
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from numpy._core._multiarray_umath import __cpu_dispatch__

from app.extraction.heads.calls import HeadCall, encode
from app.extraction.heads.head import Head
from app.extraction.heads.scoring import score_document
from inference.loading import EngineOptions, open_engine
from onrecord.errors import RefusalError
from tests.app.extraction.heads.orders import ORDER

FIT = """
import pickle, sys
from app.extraction.heads.fitting import fit_heads
pickle.dump(fit_heads(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
"""


def test_another_processor_fits_the_same_bytes(documents, fitted):
    # The oldest processor of this kind, for Numba, for NumPy's own loops, and for glibc's libm.
    plainest = {
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_CPU_FEATURES": "",
        "NPY_DISABLE_CPU_FEATURES": " ".join(__cpu_dispatch__),
        "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-AVX2,-FMA",
        "PYTHONHASHSEED": "1",
    }
    child = subprocess.run(
        [sys.executable, "-c", FIT],
        input=pickle.dumps((ORDER, documents)),
        env=os.environ | plainest,
        stdout=subprocess.PIPE,
        check=True,
    )

    for name, other in pickle.loads(child.stdout).items():
        assert other.head.to_bytes() == fitted[name].head.to_bytes()
        assert other.answers == fitted[name].answers


def test_heads_of_scheme_1_score_as_they_did(tiny):
    """Never make this file again: if the test fails, stored answers no longer replay."""
    stored = json.loads(Path(__file__).with_name("scheme_1.json").read_bytes())
    heads = [Head.from_bytes(json.dumps(head).encode()) for head in stored["heads"]]
    with closing(open_engine(EngineOptions(model=str(tiny), threads=1, numerics=1))) as engine:
        for case in stored["cases"]:
            document = asyncio.run(encode(HeadCall(**case["call"]), case["text"], engine))
            assert document.digest == case["digest"]
            assert score_document(heads, document).model_dump(mode="json") == case["output"]


@pytest.mark.parametrize(
    ("change", "cause"), [({"scheme": 2}, "upgrade"), ({"layers": (7,)}, "another model")]
)
def test_a_head_that_does_not_fit_the_call_is_refused(documents, fitted, change, cause):
    with pytest.raises(RefusalError, match=cause):
        score_document([fitted["total"].head.model_copy(update=change)], documents[0].encoded)
