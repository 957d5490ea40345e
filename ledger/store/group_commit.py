"""Group commit: appends that arrive during a commit share the next one, and its disk flush."""

import threading

from sqlalchemy import Engine

from ledger.database.connections import write_transaction
from ledger.format.envelope import Envelope
from ledger.store.append import AppendRequest
from ledger.store.writer import write
from onrecord.errors import Code, LedgerError

Outcome = list[Envelope] | BaseException


class GroupCommit:
    """There is no background thread: one of the waiting callers commits for all of them."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._changed = threading.Condition()
        self._waiting: list[AppendRequest] = []
        self._outcomes: dict[AppendRequest, Outcome] = {}
        self._committing = False

    def submit(self, append: AppendRequest) -> list[Envelope]:
        if group := self._wait(append):
            self._commit(group)
        outcome = self._outcomes.pop(append)
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome

    def _wait(self, append: AppendRequest) -> list[AppendRequest]:
        """Returns the group that this caller must commit, or [] if another caller committed it."""
        with self._changed:
            self._waiting.append(append)
            self._changed.wait_for(lambda: append in self._outcomes or not self._committing)
            if append in self._outcomes:
                return []
            self._committing = True
            group, self._waiting = self._waiting, []
            return group

    def _commit(self, group: list[AppendRequest]) -> None:
        outcomes: dict[AppendRequest, Outcome]
        try:
            with write_transaction(self._engine) as connection:
                outcomes = dict(write(connection, group))
        except Exception as error:
            outcomes = dict.fromkeys(group, error)
        except BaseException:
            detail = "The commit was interrupted. Read the ledger to see whether it took place."
            outcomes = dict.fromkeys(group, LedgerError(Code.INTERRUPTED, detail))
            raise
        finally:
            with self._changed:
                self._outcomes.update(outcomes)
                self._committing = False
                self._changed.notify_all()
