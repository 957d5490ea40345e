"""onrecord's public Python interface. Importing it loads no other library."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from onrecord.proofs.trust import trusted_keys

__all__ = ["trusted_keys"]


def __getattr__(name: str) -> Any:
    if name == "trusted_keys":
        from onrecord.proofs.trust import trusted_keys

        return trusted_keys
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
