"""Each image and compose service has settings and a command that onrecord accepts."""

import json
import os
import re
import sys
from pathlib import Path
from unittest.mock import MagicMock

import pytest
from ruamel.yaml import YAML
from typer.main import get_command

from app.cli.main import cli
from app.settings import Settings, load_settings
from inference.loading import open_engine

OPS = Path(__file__).parents[2] / "ops"
STAGES = {
    found[1]: found[2]
    for found in re.finditer(
        r"^FROM \S+ AS (\w+)$(.*?)(?=^FROM|\Z)", (OPS / "Dockerfile").read_text(), re.M | re.S
    )
}
SERVICES = YAML(typ="safe").load(OPS / "compose.yaml")["services"]
CONTAINERS = {f"image {stage}": {"build": {"target": stage}} for stage in STAGES} | {
    name: service for name, service in SERVICES.items() if "build" in service
}
ON_A_GPU = ("image vllm", "gpu-worker")


def instruction(container, name):
    return " ".join(re.findall(rf"^{name} (.*)$", STAGES[container["build"]["target"]], re.M))


def settings_in(container, monkeypatch):
    image = dict(pair.split("=") for pair in instruction(container, "ENV").split())
    environment = image | container.get("environment", {})
    assert set(environment) <= {f"ONRECORD_{name.upper()}" for name in Settings.model_fields}
    monkeypatch.setattr(os, "environ", environment)
    return load_settings()


@pytest.mark.parametrize("name", CONTAINERS)
def test_the_command_parses_and_the_engine_suits_the_device(name, monkeypatch):
    container = CONTAINERS[name]
    command, *arguments = container.get("command") or json.loads(instruction(container, "CMD"))
    get_command(cli).commands[command].make_context(command, arguments)
    settings = settings_in(container, monkeypatch)
    expected = ("vllm", "cuda") if name in ON_A_GPU else ("exact", "cpu")
    assert (settings.engine, settings.device) == expected
    assert str(settings.home) in json.loads(instruction(container, "VOLUME"))


@pytest.mark.parametrize("name", ON_A_GPU)
def test_a_gpu_container_gets_as_far_as_fetching_its_model(name, monkeypatch):
    vllm = MagicMock()
    vllm.current_platform.device_type = "cuda"
    for module in ("vllm", "vllm.platforms", "vllm.platforms.rocm"):
        monkeypatch.setitem(sys.modules, module, vllm)
    monkeypatch.setattr("inference.vllm.loader.find_spec", bool)
    monkeypatch.setattr("inference.vllm.loader.find_model", MagicMock(side_effect=InterruptedError))

    with pytest.raises(InterruptedError):
        open_engine(settings_in(CONTAINERS[name], monkeypatch).engine_options)
    assert os.environ["VLLM_BATCH_INVARIANT"] == "1"
