"""The engine computes the same model as transformers does."""

import json

import numpy as np
import pytest
from tokenizers import Tokenizer

from inference.engine import Message
from inference.exact.numba.backend import numba_backend
from inference.loading import PINNED_COMMITS
from inference.model.architecture import read_architecture
from inference.model.files import find_model
from inference.model.tensors import Safetensors
from tests.inference.engine_calls import SMALL_MODEL, ask, request
from tests.inference.golden import LLAMA3_SCALING, backend_logits
from tests.inference.tiny import tiny_model

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

MODELS = {
    "llama": {},
    "llama with biases": {"attention_bias": True, "mlp_bias": True, "dtype": "F32"},
    "llama 3": {"rope_scaling": LLAMA3_SCALING, "tie_word_embeddings": True, "shards": 3},
    "qwen2": {"family": "qwen2", "num_attention_heads": 4, "head_dim": 16, "dtype": "F16"},
    "qwen3": {"family": "qwen3", "head_dim": 128, "rope_theta": 1e6, "shards": 2},
    "smollm3": {"family": "smollm3", "tie_word_embeddings": True},
    "smollm3, layers listed": {"family": "smollm3", "no_rope_layers": [0, 1]},
    "granite 3": {"family": "granite"},
    "granite 4": {"family": "granitemoehybrid", "tie_word_embeddings": True},
    "granite 4, no rotation": {"family": "granitemoehybrid", "position_embedding_type": "nope"},
}


def load_reference(folder):
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)


def reference_logits(folder, tokens):
    with torch.no_grad():
        return load_reference(folder)(torch.tensor([tokens])).logits[0].numpy()


def our_logits(folder, tokens, numerics=1):
    files = find_model(str(folder), None)
    tensors = Safetensors(files.weights)
    backend = numba_backend(tensors.weight_type if numerics == 1 else "int8")
    return backend_logits(backend, read_architecture(files.name, files.config), tensors, tokens)


def divergence(expected, found):
    """The mean KL divergence of the rows."""
    p, q = (torch.tensor(logits).double().log_softmax(1) for logits in (expected, found))
    return (p.exp() * (p - q)).sum(1).mean()


@pytest.mark.parametrize("options", MODELS.values(), ids=MODELS)
def test_each_family_agrees_with_transformers(options, opened, tmp_path):
    engine = opened(tiny_model(tmp_path, **options), numerics=1)
    text = "the quick brown fox " * 12
    prompt, answer = request(engine, text).token_ids, ask(engine, text)
    tokens = prompt + answer.token_ids[:-1]

    expected = reference_logits(tmp_path, tokens)
    assert np.abs(our_logits(tmp_path, tokens) - expected).max() < 1e-4
    assert 0 < divergence(expected, our_logits(tmp_path, tokens, numerics=2)) < 0.01
    chosen = expected[len(prompt) - 1 :]
    assert answer.token_ids == chosen.argmax(1).tolist()
    second, best = np.sort(chosen)[:, -2:].T
    assert [step.margin for step in answer.steps] == pytest.approx(best - second, abs=1e-4)
    shares = torch.tensor(chosen).softmax(1).max(1).values.tolist()
    assert [step.probability for step in answer.steps] == pytest.approx(shares, abs=1e-4)


def test_a_model_saved_by_transformers_gives_the_same_bits(opened, tmp_path):
    original = tiny_model(tmp_path / "original", **MODELS["llama 3"])
    saved = tmp_path / "saved"
    load_reference(original).save_pretrained(saved)
    transformers.AutoTokenizer.from_pretrained(original).save_pretrained(saved)
    assert "rope_parameters" in json.loads((saved / "config.json").read_text())
    assert ask(opened(saved), "hello").logits_digest == ask(opened(original), "hello").logits_digest


@pytest.fixture(scope="module")
def small_folder():
    return find_model(SMALL_MODEL, PINNED_COMMITS[SMALL_MODEL]).folder


@pytest.mark.real_model
def test_a_real_models_logits_agree_with_transformers(small_folder):
    lines = (f"Item {n}: {n * 37 % 11} boxes of nails at RM {n * 3}.{n:02}" for n in range(12))
    text = "<|im_start|>user\nWhat is the total?\n" + "\n".join(lines)
    tokens = Tokenizer.from_file(str(small_folder / "tokenizer.json")).encode(text).ids
    expected = reference_logits(small_folder, tokens)
    assert np.abs(our_logits(small_folder, tokens) - expected).max() < 1e-3
    assert divergence(expected, our_logits(small_folder, tokens, numerics=2)) < 0.01


@pytest.mark.real_model
@pytest.mark.parametrize("system", [[], [{"role": "system", "content": "Be brief."}]])
def test_a_real_models_prompt_is_the_one_transformers_makes(opened, small_folder, system):
    turns = [("user", "\n\n Total: 12.50 "), ("assistant", '{"a": 1}'), ("user", "naïve 合计\n")]
    messages = [*system, *({"role": role, "content": content} for role, content in turns)]
    expected = transformers.AutoTokenizer.from_pretrained(small_folder).apply_chat_template(
        messages, add_generation_prompt=True, return_dict=False
    )
    segments = opened(SMALL_MODEL).render([Message(**message) for message in messages])
    assert [token for segment in segments for token in segment.token_ids] == expected
