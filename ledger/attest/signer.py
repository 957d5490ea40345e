"""Sends signed checkpoints to the attesters. None of them can fail or hold up the ledger's work."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import takewhile
from pathlib import Path

import structlog
from filelock import FileLock, Timeout

from ledger.attest import store
from ledger.attest.attesters import Attester
from ledger.signing.registered import RegisteredSigner
from ledger.store.ledger import Ledger
from onrecord.errors import LedgerError
from onrecord.proofs.cosignatures import merge
from onrecord.proofs.notes import Note, read_checkpoint

log = structlog.get_logger()

# How long attesters get when somebody is waiting for other work, and when nobody is.
HURRIED_SECONDS = 3.0
PATIENT_SECONDS = 10.0
# How long an attester is left alone after a failure, so that its absence costs one wait a minute.
RETRY_SECONDS = 60.0

# The seconds that must have passed since an attester was asked, given whether that failed.
Pause = Callable[[Attester, bool], float]


class AttestingSigner(RegisteredSigner):
    def __init__(
        self,
        ledger: Ledger,
        folder: Path,
        attesters: Sequence[Attester] = (),
        *,
        may_make_key: bool = True,
    ) -> None:
        super().__init__(ledger, folder, may_make_key=may_make_key)
        self.attesters = attesters

    def attested_checkpoint(self, *, with_timestamps: bool = True) -> str:
        """The present checkpoint, with the cosignatures that can be had without much of a wait."""

        def pause(attester: Attester, failed: bool) -> float:
            is_wanted = with_timestamps or attester.kind == "witness"
            return RETRY_SECONDS * failed if is_wanted else attester.interval

        return self._attest(pause, HURRIED_SECONDS)

    def attest_on_schedule(self) -> None:
        def pause(attester: Attester, failed: bool) -> float:
            return min(attester.interval, RETRY_SECONDS) if failed else attester.interval

        self._attest(pause, PATIENT_SECONDS)

    def is_attested(self) -> bool:
        """Whether every attester has the present checkpoint."""
        note, checkpoint = read_checkpoint(self.checkpoint())
        return not (checkpoint.size and self._due(note, lambda *_: 0))

    def attest_now(self) -> None:
        """Asks every attester that lacks the present checkpoint, even one that has just failed."""
        self._attest(lambda *_: 0, PATIENT_SECONDS)

    def _attest(self, pause: Pause, seconds: float) -> str:
        deadline = time.monotonic() + seconds
        note, checkpoint = read_checkpoint(self.checkpoint())
        if checkpoint.size and self._due(note, pause):
            # One sender at a time: a checkpoint that was overtaken would look like a rollback.
            lock = FileLock(self._files.folder / "attest.lock", timeout=seconds, mode=0o600)
            with suppress(Timeout), lock:
                note, checkpoint = read_checkpoint(self.checkpoint())
                self._ask(self._due(note, pause), note, deadline)
        size = checkpoint.size
        rows = takewhile(lambda row: row.size == size, store.beyond(self._ledger, size - 1))
        stored = (each.note for each in store.by_checkpoint(rows))
        return merge([note, *(each for each in stored if each.text == note.text)]).to_text()

    def _due(self, note: Note, pause: Pause) -> dict[Attester, int]:
        """The attesters to ask, each with the size that it last attested."""
        due = {}
        attempts = store.attempts(self._ledger) if self.attesters else {}
        for attester in self.attesters:
            if attempt := attempts.get(attester.id):
                age = abs(datetime.now(UTC) - datetime.fromisoformat(attempt.tried_at))
                if age.total_seconds() < pause(attester, attempt.error is not None):
                    continue
            last = store.latest(self._ledger, attester.id)
            if last is None or not last.checkpoint.startswith(note.text):
                due[attester] = last.size if last else 0
        return due

    def _ask(self, due: dict[Attester, int], note: Note, deadline: float) -> None:
        outcomes: dict[Attester, store.Row | str] = {}
        seconds = max(deadline - time.monotonic(), 1.0)

        def ask(attester: Attester) -> None:
            try:
                outcomes[attester] = attester.attest(note, due[attester], self._tree, seconds)
            except LedgerError as error:
                outcomes[attester] = error.detail

        # Threads that can be left behind, since no timeout bounds a name's look-up or a trickle.
        threads = {each: threading.Thread(target=ask, args=[each], daemon=True) for each in due}
        deadline = time.monotonic() + seconds
        for thread in threads.values():
            thread.start()
        for attester, thread in threads.items():
            thread.join(deadline - time.monotonic())
            outcome = outcomes.get(attester, f"It did not answer within {seconds:.0f} s.")
            store.save(self._ledger, attester.id, outcome, datetime.now(UTC))
            if isinstance(outcome, str):
                log.warning("checkpoint not attested", attester=attester.id, detail=outcome)
