"""Procrastinate's schema as of release 3.10, whichever release is installed."""

import hashlib
import re
from importlib.resources import files

from onrecord.errors import Code, LedgerError

# Its `schema.sql` changes from release to release. Its numbered steps are only ever added to.
LAST_STEP = "03.04.00_50_post_add_retry_failed_job_procedure.sql"
STEPS_SHA256 = "365a817fc5b91914e3de242e8a7c26462f8fe863e4db9b47ccd0055dd22d40cd"

STATUSES = "'todo', 'doing', 'succeeded', 'failed', 'cancelled', 'aborting', 'aborted'"


def script() -> str:
    steps = {step.name: step for step in files("procrastinate.sql.migrations").iterdir()}
    names = sorted(name for name in steps if name.endswith(".sql") and name <= LAST_STEP)
    sources = [steps[name].read_bytes() for name in names]
    if hashlib.sha256(b"".join(sources)).hexdigest() != STEPS_SHA256:
        raise LedgerError(
            Code.NOT_MIGRATED,
            "The installed Procrastinate does not have the migrations of release 3.10. "
            "Install onrecord's own requirements again.",
        )
    sql = b"\n".join(sources).decode()
    # A value added to an enum cannot be used in the same transaction, so the type starts with all.
    sql = re.sub(
        r"(?<=TYPE procrastinate_job_status AS ENUM \()[^;]*", f"{STATUSES})", sql, count=1
    )
    return re.sub(r"ALTER TYPE procrastinate_job_status ADD VALUE .*", "", sql)
