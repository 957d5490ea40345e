"""A model's files, in a folder or from the Hugging Face hub, and the hashes that identify them."""

import hashlib
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from inference.engine import ModelIdentity
from inference.errors import InferenceError
from inference.host.disk_cache import file_sha256
from onrecord.errors import Code

HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
REQUIRED = ("config.json", "tokenizer.json", "tokenizer_config.json")
SHARD_INDEX = "model.safetensors.index.json"
OPTIONAL = ("generation_config.json", "chat_template.jinja", SHARD_INDEX)


@dataclass(frozen=True)
class ModelFiles:
    name: str
    commit: str | None
    folder: Path

    @cached_property
    def config(self) -> dict[str, Any]:
        return self.read_json("config.json")

    @cached_property
    def tokenizer_config(self) -> dict[str, Any]:
        return self.read_json("tokenizer_config.json")

    @cached_property
    def weights(self) -> list[Path]:
        shards = self.read_json(SHARD_INDEX).get("weight_map", {}).values()
        return [self.folder / name for name in sorted(set(shards)) or ["model.safetensors"]]

    @cached_property
    def chat_template(self) -> str:
        if (path := self.folder / "chat_template.jinja").exists():
            return path.read_bytes().decode(errors="replace")
        template = self.tokenizer_config.get("chat_template")
        if isinstance(template, list):
            template = {named["name"]: named["template"] for named in template}.get("default")
        if not isinstance(template, str):
            raise InferenceError(
                Code.UNSUPPORTED_MODEL, f"{self.name} has no chat template. Use an instruct model."
            )
        return template

    @cached_property
    def named_tokens(self) -> dict[str, str]:
        """The special tokens that chat templates refer to, such as `eos_token`."""
        names = (f"{role}_token" for role in ("bos", "eos", "pad", "unk", "sep", "cls", "mask"))
        return {
            name: token["content"] if isinstance(token, dict) else token
            for name in names
            if (token := self.tokenizer_config.get(name))
        }

    @cached_property
    def end_token_ids(self) -> set[int]:
        configs = self.config, self.read_json("generation_config.json")
        listed = [config.get("eos_token_id") for config in configs]
        flat = [token for ids in listed for token in (ids if isinstance(ids, list) else [ids])]
        return {token for token in flat if isinstance(token, int)}

    @cached_property
    def identity(self) -> ModelIdentity:
        hashes = [file_sha256(path) for path in self.weights]
        # For shards, the hash of what `sha256sum` prints for them.
        listing = "".join(f"{h}  {p.name}\n" for h, p in zip(hashes, self.weights, strict=True))
        return ModelIdentity(
            name=self.name,
            commit=self.commit,
            weights_sha256=hashes[0] if len(hashes) == 1 else _sha256(listing),
            config_sha256=file_sha256(self.folder / "config.json"),
            tokenizer_sha256=file_sha256(self.folder / "tokenizer.json"),
            chat_template_sha256=_sha256(self.chat_template),
        )

    def missing(self) -> list[str]:
        paths = [*(self.folder / name for name in REQUIRED), *self.weights]
        return [path.name for path in paths if not path.is_file()]

    def read_json(self, name: str) -> dict[str, Any]:
        path = self.folder / name
        try:
            content = json.loads(path.read_bytes()) if path.exists() else {}
            if not isinstance(content, dict):
                raise ValueError("it is not a JSON object")
        except ValueError as error:
            raise InferenceError(
                Code.MODEL_UNAVAILABLE, f"{path} is damaged ({error}). Fetch it again."
            ) from error
        return content


def find_model(
    model: str, commit: str | None, check: Callable[[ModelFiles], object] = lambda _: None
) -> ModelFiles:
    """Finds or downloads a model. `check` may refuse it, by raising, before weights are fetched."""
    folder = Path(model).expanduser()
    if model and folder.is_dir():
        files = ModelFiles(str(folder.resolve()), None, folder.resolve())
    elif HUB_NAME.fullmatch(model):
        files = _from_hub(model, commit, check)
    else:
        raise InferenceError(
            Code.MODEL_UNAVAILABLE,
            f"the model {model!r} is neither a folder nor a hub name of the form owner/model.",
        )
    if files.config:
        check(files)
    if missing := files.missing():
        raise InferenceError(
            Code.MODEL_UNAVAILABLE,
            f"{files.name} lacks {', '.join(missing)}. A model needs {', '.join(REQUIRED)} and "
            "weights in safetensors files.",
        )
    return files


def _from_hub(name: str, commit: str | None, check: Callable[[ModelFiles], object]) -> ModelFiles:
    import huggingface_hub as hub

    try:
        config = hub.try_to_load_from_cache(name, "config.json", revision=commit)
        if isinstance(config, str):
            folder = Path(config).parent
            if not (files := ModelFiles(name, folder.name, folder)).missing():
                return files
        # The weights come last, so a model whose weights are there is complete.
        small = [*REQUIRED, *OPTIONAL]
        folder = Path(str(hub.snapshot_download(name, revision=commit, allow_patterns=small)))
        files = ModelFiles(name, folder.name, folder)
        if files.config:
            check(files)
            for path in files.weights:
                hub.hf_hub_download(name, path.name, revision=files.commit)
    except InferenceError:
        raise
    except Exception as error:  # The hub's client lets its transport's own errors through.
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise InferenceError(
            Code.MODEL_UNAVAILABLE,
            f"cannot download {name}{f' at {commit}' if commit else ''}: {cause} "
            "Check the name and the network, or give a folder that holds the model.",
        ) from error
    return files


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
