"""The immutable base class of everything that the ledger stores."""

from pydantic import BaseModel, ConfigDict


class Value(BaseModel):
    # Schemas are built on first use, so that a command pays only for the types it touches.
    model_config = ConfigDict(frozen=True, defer_build=True, use_attribute_docstrings=True)
