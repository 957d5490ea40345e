"""onrecord's public Python interface. Importing it loads no other library."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from onrecord.client import Client, ClientError
    from onrecord.proofs.trust import trusted_keys

__all__ = ["Client", "ClientError", "trusted_keys"]


def __getattr__(name: str) -> Any:
    if name in ("Client", "ClientError"):
        return getattr(import_module("onrecord.client"), name)
    if name == "trusted_keys":
        from onrecord.proofs.trust import trusted_keys

        return trusted_keys
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
