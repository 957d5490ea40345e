"""The Python client of the REST API. What `__all__` lists is public."""

from onrecord.client.client import Client
from onrecord.client.models import (
    Change,
    Conclusion,
    Document,
    Evidence,
    Explanation,
    ExportedConclusion,
    Field,
    FieldAccount,
    Reason,
)
from onrecord.client.transport import ClientError

__all__ = [
    "Change",
    "Client",
    "ClientError",
    "Conclusion",
    "Document",
    "Evidence",
    "Explanation",
    "ExportedConclusion",
    "Field",
    "FieldAccount",
    "Reason",
]
