"""The base of every expected error, and the codes that errors carry."""

from enum import StrEnum
from http import HTTPStatus


class Code(StrEnum):
    """A stable error code, with the HTTP status that the API answers it with."""

    status: HTTPStatus

    def __new__(cls, value: str, status: int = 500) -> "Code":
        code = str.__new__(cls, value)
        code._value_ = value
        code.status = HTTPStatus(status)
        return code

    # The caller
    UNAUTHORIZED = "unauthorized", 401
    FORBIDDEN = "forbidden", 403

    # No such thing
    OUT_OF_RANGE = "out_of_range", 404
    UNKNOWN_CONCLUSION = "unknown_conclusion", 404
    UNKNOWN_DOCUMENT = "unknown_document", 404
    UNKNOWN_EXTRACTION = "unknown_extraction", 404
    UNKNOWN_EXTRACTOR = "unknown_extractor", 404
    UNKNOWN_HEAD = "unknown_head", 404
    UNKNOWN_HOLD = "unknown_hold", 404
    UNKNOWN_KEY = "unknown_key", 404
    UNKNOWN_MODEL = "unknown_model", 404
    UNKNOWN_WORKSPACE = "unknown_workspace", 404
    UNKNOWN_PERSON = "unknown_person", 404

    # Limits
    TOO_SLOW = "too_slow", 408
    TOO_LARGE = "too_large", 413
    QUEUE_FULL = "queue_full", 429
    TOO_MANY_UPLOADS = "too_many_uploads", 429

    # The state of a document, the catalog or the ledger forbids it
    ALREADY_DECIDED = "already_decided", 409
    CONFLICT = "conflict", 409
    EXTRACTOR_RETIRED = "extractor_retired", 409
    IN_RETENTION = "in_retention", 409
    CLOCK_IN_DOUBT = "clock_in_doubt", 409
    KEY_ELSEWHERE = "key_elsewhere", 409
    MODEL_RETIRED = "model_retired", 409
    NEEDS_OTHER_APPROVER = "needs_other_approver", 409
    NO_ANSWER = "no_answer", 409
    WORKSPACE_CLOSED = "workspace_closed", 409
    NOT_APPROVED = "not_approved", 409
    NOT_CONCLUDED = "not_concluded", 409
    NOT_WITHDRAWN = "not_withdrawn", 409
    ON_HOLD = "on_hold", 409
    OTHER_MODEL = "other_model", 409
    SCRUB_REFUSED = "scrub_refused", 409
    STALE_REVISION = "stale_revision", 409
    VERIFICATION_FAILED = "verification_failed", 409
    ERASED = "erased", 410
    WITHDRAWN = "withdrawn", 410

    # An extraction failed
    ENGINE_FAILED = "engine_failed", 409
    OUTPUT_CUT_OFF = "output_cut_off", 409
    OUTPUT_INVALID = "output_invalid", 409
    CONTEXT_TOO_SMALL = "context_too_small", 422

    # A file cannot be read
    UNSUPPORTED_FORMAT = "unsupported_format", 415
    AMBIGUOUS_ENCODING = "ambiguous_encoding", 422
    CORRUPT = "corrupt", 422
    EMPTY = "empty", 422
    ENCRYPTED = "encrypted", 422
    NO_PICTURE = "no_picture", 422
    NO_TEXT_LAYER = "no_text_layer", 422
    UNREADABLE = "unreadable", 422

    # Other bad input
    CANNOT_LISTEN = "cannot_listen", 422
    EXTRACTOR_NEEDED = "extractor_needed", 422
    IDEMPOTENCY_MISMATCH = "idempotency_mismatch", 422
    INVALID_BUNDLE = "invalid_bundle", 422
    INVALID_EXTRACTOR = "invalid_extractor", 422
    INVALID_NOTE = "invalid_note", 422
    INVALID_PACK = "invalid_pack", 422
    INVALID_POSITION = "invalid_position", 422
    INVALID_REQUEST = "invalid_request", 422
    INVALID_SETTING = "invalid_setting", 422
    INVALID_TIME = "invalid_time", 422
    INVALID_VALUE = "invalid_value", 422
    NO_LEDGER = "no_ledger", 422
    NOT_LINKED = "not_linked", 422
    UNKNOWN_FIELD = "unknown_field", 422
    UNKNOWN_LOCALE = "unknown_locale", 422
    UNWRITABLE = "unwritable", 422
    USAGE = "usage", 422

    # The ledger
    ALREADY_EXISTS = "already_exists", 500
    BACKUP_BEHIND = "backup_behind", 500
    BAD_CURSOR = "bad_cursor", 500
    BAD_DATABASE_URL = "bad_database_url", 500
    BAD_EVENT = "bad_event", 500
    BAD_PART = "bad_part", 500
    BAD_PROOF = "bad_proof", 500
    BAD_SIGNATURE = "bad_signature", 500
    BAD_TIME = "bad_time", 500
    CHECKPOINT_CONTRADICTED = "checkpoint_contradicted", 500
    DAMAGED = "damaged", 500
    INTERRUPTED = "interrupted", 500
    INVALID_BACKUP = "invalid_backup", 500
    KEY_MISSING = "key_missing", 500
    KEY_RETIRED = "key_retired", 500
    LEDGER_TOO_NEW = "ledger_too_new", 500
    NOT_A_LEDGER = "not_a_ledger", 500
    NOT_MIGRATED = "not_migrated", 500
    UNKNOWN_PART = "unknown_part", 500
    UNUSED_PART = "unused_part", 500

    # An engine
    BAD_GRAMMAR = "bad_grammar", 500
    BAD_OPTIONS = "bad_options", 500
    BAD_REQUEST = "bad_request", 500
    CACHE_UNAVAILABLE = "cache_unavailable", 500
    NUMERICS_FAILED = "numerics_failed", 500
    PROMPT_TOO_LONG = "prompt_too_long", 500
    UNKNOWN_ENGINE = "unknown_engine", 500
    UNSUPPORTED_MACHINE = "unsupported_machine", 500
    UNSUPPORTED_MODEL = "unsupported_model", 500
    CONTENT_REFUSED = "content_refused", 502
    MODEL_CHANGED = "model_changed", 502
    SERVER_REFUSED = "server_refused", 502

    # Unavailable for now
    DATABASE_BUSY = "database_busy", 503
    DATABASE_UNAVAILABLE = "database_unavailable", 503
    ENGINE_CLOSED = "engine_closed", 503
    KEYS_UNAVAILABLE = "keys_unavailable", 503
    MODEL_UNAVAILABLE = "model_unavailable", 503
    NOT_READY = "not_ready", 503
    PROVIDER_UNAVAILABLE = "provider_unavailable", 503
    SCRUB_BUSY = "scrub_busy", 503
    SERVER_UNAVAILABLE = "server_unavailable", 503
    DISK_FULL = "disk_full", 507

    INTERNAL_ERROR = "internal_error", 500


class OnrecordError(Exception):
    """An error with a stable `code`, and a `detail` that names the input, cause and way out."""

    def __init__(self, code: Code, detail: str) -> None:
        super().__init__(detail)
        self.code = code
        self.detail = detail


class RefusalError(OnrecordError):
    """The service refuses this input, or refuses it in the present state."""


class LedgerError(OnrecordError):
    """The ledger refused an operation, could not reach its storage, or found it damaged."""


class LedgerTooNewError(LedgerError):
    """A newer onrecord has stored something that this one cannot interpret."""

    def __init__(self, what: str) -> None:
        detail = f"{what}, which this onrecord does not know. Upgrade it."
        super().__init__(Code.LEDGER_TOO_NEW, detail)


class ConflictError(LedgerError):
    """The events that an append depended on have changed. Read them again and retry."""

    def __init__(self, detail: str) -> None:
        super().__init__(Code.CONFLICT, detail)


class VerificationError(LedgerError):
    """The ledger has been altered since it was written."""

    def __init__(self, position: int | None, detail: str) -> None:
        super().__init__(Code.VERIFICATION_FAILED, detail)
        self.position = position
        """The first bad event, or None if no single event is to blame, as for a signature."""
