"""Base classes of JSON request bodies."""

from pydantic import BaseModel, ConfigDict


class RequestBody(BaseModel):
    # A misspelt key is refused, not treated as absent.
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class ReasonRequest(RequestBody):
    reason: str
    """Why, in your own words. It goes on record with the key that you used."""
