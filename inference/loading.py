"""Opens an engine by name and numerics version. Importing this loads no numerical library."""

from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pkgutil import resolve_name
from typing import Literal

from inference.engine import Capacity, Engine
from inference.errors import InferenceError
from inference.host.cores import usable_cores
from onrecord.errors import Code

IMPLEMENTATIONS = {
    "exact": dict.fromkeys((1, 2), "inference.exact.loader:open_exact"),
    "torch": {1: "inference.torch.loader:open_torch"},
    "torch-batched": {1: "inference.torch.loader:open_torch"},
    "vllm": {1: "inference.vllm.loader:open_vllm"},
    "openai": {0: "inference.openai.loader:open_openai"},  # The arithmetic is the server's.
}
"""The function that opens each engine, by numerics version. Entries stay for ever, for replay."""

DEFAULT_MODEL = "ibm-granite/granite-4.0-350m"
FIRST_DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
"""The default of release 0.1."""
PINNED_COMMITS = {
    DEFAULT_MODEL: "bd8a1497065c0d6ba1ef19af6b0d2b14bacf71c2",
    FIRST_DEFAULT_MODEL: "a10cc1512eabd3dde888204e902eca88bddb4951",
    "HuggingFaceTB/SmolLM2-135M-Instruct": "12fd25f77366fa6b3b4b768ec3050bf629380bac",
    "HuggingFaceTB/SmolLM3-3B": "fcdab600285a1a9288ed2b08a38e2499bb9cca79",
}

DEFAULT_MAX_BATCH = 8
"""Enough to keep a few cores busy with arithmetic instead of waiting for weights."""

DEFAULT_CACHE_MB = 650
"""Holds 11,776 tokens of the default model in float32, and all 8,192 of SmolLM2-360M."""
INTEGER_CACHE_MB = 336
"""The same in numerics 2, so that a change of version does not change how prompts are planned."""

DEFAULT_TIMEOUT = 600.0
"""A server on a CPU may take minutes over a batch of long prompts."""


@dataclass(frozen=True)
class EngineOptions:
    engine: str = "exact"
    numerics: int | None = None
    """The numerics version: by default the newest. A replay asks for the recorded one."""
    is_replay: bool = False
    """Lets a model open that an earlier release ran, and that this one would refuse."""
    backend: Literal["numba", "torch"] = "numba"
    """What computes `exact`'s arithmetic. Only torch takes a device, and only in numerics 2."""
    model: str = DEFAULT_MODEL
    """A hub name or a folder."""
    commit: str | None = None
    """A hub commit. By default the pinned one, else the last downloaded, else the newest."""
    threads: int | None = None
    """By default, one for each core that the process may use."""
    max_batch: int = DEFAULT_MAX_BATCH
    cache_mb: int | None = None
    """The budget for keys and values, in MiB. A small one shortens the context."""
    timeout: float = DEFAULT_TIMEOUT
    """The seconds that a server may take to reply, or a local engine may make no progress."""
    device: str = "cpu"
    """As torch names it: cpu, cuda, cuda:1 or mps."""
    url: str | None = field(default=None, repr=False)
    """The base URL of the openai engine's server, without /chat/completions."""
    key: str | None = field(default=None, repr=False)
    context: int | None = None
    """The context length of the server, where it tells none or too long a one."""
    allow_unguaranteed: bool = False
    """Lets vLLM run where it has no batch-invariant mode."""
    precision: str | None = None
    """For the lab: a dtype's name, in place of the one that a torch engine would choose."""

    @property
    def cache_budget_mb(self) -> int:
        if self.cache_mb is not None:
            return self.cache_mb
        is_integer = self.engine == "exact" and self.numerics != 1
        return INTEGER_CACHE_MB if is_integer else DEFAULT_CACHE_MB

    def beside(self, engine: str, numerics: int | None = None) -> "EngineOptions":
        """The options of another engine or version. `exact` is on the CPU unless torch runs it."""
        if numerics is None and engine == self.engine:
            numerics = self.numerics
        options = replace(self, engine=engine, numerics=numerics)
        if engine == "exact" and (self.backend == "numba" or numerics == 1):
            return replace(options, backend="numba", device="cpu")
        return options


def open_engine(options: EngineOptions) -> Engine:
    """Raises InferenceError. The caller closes the engine."""
    if options.engine not in IMPLEMENTATIONS:
        detail = f"there is no engine named {options.engine!r}. Use exact, vllm, torch or openai."
        raise InferenceError(Code.UNKNOWN_ENGINE, detail)
    versions = IMPLEMENTATIONS[options.engine]
    numerics = max(versions) if options.numerics is None else options.numerics
    require_numerics(options.engine, numerics)
    if options.engine.startswith("torch"):
        require_torch("the torch engine")
    threads = usable_cores() if options.threads is None else options.threads
    commit = options.commit or PINNED_COMMITS.get(options.model)
    pinned = replace(options, commit=commit, numerics=numerics)
    capacity = Capacity(threads=threads, max_batch=options.max_batch)
    engine: Engine = resolve_name(versions[numerics])(pinned, capacity)
    return engine


def require_numerics(engine: str, version: int) -> None:
    """Raises InferenceError unless this release implements that engine's numerics version."""
    if version not in IMPLEMENTATIONS.get(engine, ()):
        detail = f"this release has no {engine} engine with numerics {version}. Upgrade onrecord."
        raise InferenceError(Code.UNKNOWN_ENGINE, detail)


def require_torch(user: str) -> None:
    if not (find_spec("torch") and find_spec("transformers")):
        detail = f"{user} needs torch, which is not installed. Run: pip install '.[torch]'"
        raise InferenceError(Code.UNKNOWN_ENGINE, detail)
