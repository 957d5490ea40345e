"""The error that engines raise."""

from typing import TYPE_CHECKING

from onrecord.errors import Code, OnrecordError

if TYPE_CHECKING:  # The kernels raise this too, and are checked where pydantic is not installed.
    from inference.engine import Remote


class InferenceError(OnrecordError):
    """An engine refused a request or failed. `remote` has the exchange with its server, if any."""

    def __init__(self, code: Code, detail: str, remote: "Remote | None" = None) -> None:
        super().__init__(code, detail)
        self.remote = remote


def closed_error() -> InferenceError:
    return InferenceError(Code.ENGINE_CLOSED, "the engine was closed before it could answer.")
