"""What the tests of both numerics versions share."""

import os
import subprocess
import sys
from pathlib import Path

from hypothesis import strategies as st

from tests.inference import golden
from tests.inference.tiny import CLASSES, tiny_config


@st.composite
def configs(draw, widest=40):
    kv_heads = draw(st.integers(1, 2))
    return tiny_config(
        draw(st.sampled_from(list(CLASSES))),
        vocab_size=draw(st.integers(8, 70)),
        hidden_size=draw(st.integers(1, widest)),
        intermediate_size=draw(st.integers(1, widest)),
        num_hidden_layers=draw(st.integers(1, 2)),
        num_key_value_heads=kv_heads,
        num_attention_heads=kv_heads * draw(st.integers(1, 3)),
        head_dim=draw(st.sampled_from([2, 6, 16, 66])),
        attention_bias=draw(st.booleans()),
        mlp_bias=draw(st.booleans()),
        tie_word_embeddings=draw(st.booleans()),
    )


def check_golden_digests_for(cpu, features, numerics, names):
    result = subprocess.run(
        [sys.executable, "-m", "tests.inference.golden", f"--numerics={numerics}", *names],
        env=os.environ | {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features},
        cwd=Path(__file__).parents[3],
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert all(golden.DIGESTS[numerics][name] in result.stdout for name in names)
    return result.stdout.splitlines()[0]
