import hashlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import huggingface_hub
import pytest

from inference import loading
from inference.engine import Capacity
from tests.inference.engine_calls import ask, refused
from tests.inference.tiny import tiny_config, tiny_model, tiny_tensors, write_weights

COMMIT = "c0ffee" + "0" * 34


def modules_after(code):
    script = f"import sys\n{code}\nprint(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def test_importing_the_interface_loads_nothing_heavy():
    loaded = modules_after("import inference.engine, inference.loading, inference.probe")
    assert not loaded & {"numba", "numpy", "tokenizers", "llguidance", "huggingface_hub"}


def test_a_warm_start_needs_no_compiler(engine, tiny_folder):
    code = (
        f"from inference.loading import *\nopen_engine(EngineOptions(model={str(tiny_folder)!r}))"
    )
    assert not modules_after(code) & {"numba", "torch"}


def test_the_identity_names_the_folder_and_hashes_its_files(opened, tiny_folder, monkeypatch):
    monkeypatch.chdir(tiny_folder.parent)
    model = opened(tiny_folder.name).info.model
    weights = hashlib.sha256((tiny_folder / "model.safetensors").read_bytes()).hexdigest()
    assert (model.name, model.commit, model.weights_sha256) == (str(tiny_folder), None, weights)


def test_the_fingerprint_does_not_depend_on_threads_or_batch(opened, tiny_folder, engine):
    other = opened(tiny_folder, threads=1, max_batch=3)
    assert other.capacity == Capacity(threads=1, max_batch=3)
    assert other.info.fingerprint == engine.info.fingerprint


def test_changed_weights_are_noticed_even_with_the_old_timestamp(opened, tmp_path, monkeypatch):
    monkeypatch.setattr("inference.host.disk_cache.REMEMBER_HASH_BYTES", 0)
    weights = tiny_model(tmp_path) / "model.safetensors"
    before, status = opened(tmp_path), weights.stat()
    tiny_model(tmp_path, seed=1)
    os.utime(weights, ns=(status.st_atime_ns, status.st_mtime_ns))
    after = opened(tmp_path)

    assert after.info.model.weights_sha256 != before.info.model.weights_sha256
    assert ask(after, "hi").logits_digest != ask(before, "hi").logits_digest


def test_a_deleted_model_keeps_running_but_does_not_open_again(opened, tmp_path):
    engine = opened(tiny_model(tmp_path / "model"))
    shutil.rmtree(tmp_path / "model")
    assert ask(engine, "hi", grammar='start: "ok"').text == "ok"
    with refused("model_unavailable", "neither a folder nor a hub name"):
        opened(tmp_path / "model")


@pytest.mark.parametrize(
    ("config", "named"),
    [
        ({"model_type": "gpt2"}, "'gpt2'"),
        ({"quantization_config": {"bits": 4}}, "quantised"),
        ({"hidden_act": "gelu"}, "'gelu'"),
        ({"use_sliding_window": True}, "sliding-window"),
        ({"rope_scaling": {"type": "yarn", "factor": 4}}, "'yarn'"),
        ({"num_key_value_heads": 3}, "divide"),
        ({"hidden_size": "64"}, "hidden_size"),
        ({"intermediate_size": 97}, "gate_proj.weight has shape"),
        ({"num_hidden_layers": 3}, "layers.2.input_layernorm.weight is missing"),
        ({"vocab_size": 100}, "only 100"),
        ({"family": "granitemoehybrid", "num_local_experts": 8}, "mixture of experts"),
        ({"family": "granitemoehybrid", "layer_types": ["mamba", "attention"]}, "Mamba"),
        ({"family": "smollm3", "no_rope_layers": [1]}, "no_rope_layers"),
    ],
)
def test_an_unsupported_model_is_refused_by_name(opened, tmp_path, config, named):
    (tiny_model(tmp_path) / "config.json").write_text(json.dumps(tiny_config(**config)))
    with refused("unsupported_model", f"{tmp_path.name}.*{named}"):
        opened(tmp_path)


def test_a_head_that_differs_from_its_tied_embedding_is_refused_but_replays(opened, tmp_path):
    folder, tensors = tiny_model(tmp_path, tie_word_embeddings=True), tiny_tensors(tiny_config())
    stored = ask(opened(folder), "hi").logits_digest
    write_weights(folder, tensors, "BF16")
    with refused("unsupported_model", "set tie_word_embeddings to false"):
        opened(folder)
    assert ask(opened(folder, is_replay=True), "hi").logits_digest == stored

    write_weights(
        folder, tensors | {"lm_head.weight": tensors["model.embed_tokens.weight"]}, "BF16"
    )
    assert ask(opened(folder), "hi").logits_digest == stored


def test_integer_weights_are_refused(opened, tmp_path):
    write_weights(tiny_model(tmp_path), tiny_tensors(tiny_config()), "I16")
    with refused("unsupported_model", "I16"):
        opened(tmp_path)


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "model.safetensors"])
@pytest.mark.parametrize("kept", [None, 0, 0.5])
def test_a_missing_or_cut_file_is_named(opened, tmp_path, name, kept):
    path = tiny_model(tmp_path) / name
    if kept is None:
        path.unlink()
    else:
        os.truncate(path, int(kept * path.stat().st_size))
    with refused("model_unavailable", name):
        opened(tmp_path)


@pytest.mark.parametrize("options", [{"threads": 0}, {"max_batch": 0}, {"cache_mb": 0}])
def test_senseless_options_are_refused(opened, tiny_folder, options):
    with refused("bad_options"):
        opened(tiny_folder, **options)


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"device": "cuda"}, "ONRECORD_BACKEND to torch"),
        ({"backend": "torch", "numerics": 1}, "ONRECORD_NUMERICS to 2"),
        ({"backend": "torch", "device": "cuda:99"}, "cannot use the device"),
    ],
)
def test_a_back_end_is_never_replaced_by_another(opened, tiny_folder, options, advice):
    with refused("bad_options", advice):
        opened(tiny_folder, **options)


def test_numerics_1_replays_on_the_cpu_beside_a_gpu():
    on_gpu = loading.EngineOptions(backend="torch", device="cuda")
    first, second = (on_gpu.beside("exact", numerics) for numerics in (1, 2))
    assert (first.backend, first.device, second.backend, second.device) == (
        "numba",
        "cpu",
        "torch",
        "cuda",
    )


def test_an_unknown_numerics_version_asks_for_an_upgrade(opened, tiny_folder):
    with refused("unknown_engine", "numerics 99. Upgrade"):
        opened(tiny_folder, numerics=99)


def test_an_edited_comment_leaves_the_fingerprint_alone(engine, tiny_folder, tmp_path):
    copy = shutil.copytree(Path(loading.__file__).parent, tmp_path / "inference")
    with (copy / "probe.py").open("a") as file:
        file.write("# edited\n")
    script = (
        f"import sys; sys.path.insert(0, {str(tmp_path)!r})\n"
        "from inference import loading as l\n"
        "print(l.__file__, l.open_engine(l.EngineOptions(model=sys.argv[1])).info.fingerprint)"
    )
    command = [sys.executable, "-c", script]
    printed = subprocess.check_output([*command, tiny_folder], text=True).split()
    assert printed == [str(copy / "loading.py"), engine.info.fingerprint]


def test_an_unknown_engine_is_refused(opened, tiny_folder):
    with refused("unknown_engine", "'inexact'"):
        opened(tiny_folder, engine="inexact")


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A hub that serves `hub.model` into an empty cache, and lists what was `hub.fetched`."""

    class Hub:
        model = tmp_path / "served"
        fetched = []  # noqa: RUF012

    repository = tmp_path / "cache" / "models--someone--tiny"
    snapshot = repository / "snapshots" / COMMIT

    def fetch(name, file, revision):
        if not Hub.model.exists():
            raise ConnectionError("no route")
        if (Hub.model / file).exists():
            Hub.fetched.append(file)
            shutil.copy(Hub.model / file, snapshot)

    def fetch_several(name, revision, allow_patterns):
        snapshot.mkdir(parents=True, exist_ok=True)
        (repository / "refs").mkdir(exist_ok=True)
        (repository / "refs" / "main").write_text(COMMIT)
        for file in allow_patterns:
            fetch(name, file, revision)
        return str(snapshot)

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", fetch)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", fetch_several)
    return Hub


def test_a_hub_model_is_downloaded_once(opened, hub):
    tiny_model(hub.model, shards=2)
    model = opened("someone/tiny").info.model
    shutil.rmtree(hub.model)

    assert (model.name, model.commit) == ("someone/tiny", COMMIT)
    assert opened("someone/tiny").info.model == model
    assert opened("someone/tiny", commit=COMMIT).info.model == model
    with refused("model_unavailable", "someone/tiny at 1111.*no route"):
        opened("someone/tiny", commit="1" * 40)


def test_an_unsupported_hub_model_is_refused_before_its_weights_are_fetched(opened, hub):
    tiny_model(hub.model, model_type="mamba")
    with refused("unsupported_model", "someone/tiny.*mamba"):
        opened("someone/tiny")
    assert "model.safetensors" not in hub.fetched
