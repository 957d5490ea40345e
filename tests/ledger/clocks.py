from contextlib import contextmanager
from datetime import datetime
from unittest import mock

from ledger.store import clock


@contextmanager
def clocks_off_by(host, database=None):
    """Shifts the host's clock, and the database's by as much unless told otherwise."""
    database_time = clock._database_time

    class Shifted(datetime):
        @classmethod
        def now(cls, zone):
            return datetime.now(zone) + host

    def shifted_database_time(connection):
        return database_time(connection) + (host if database is None else database)

    with mock.patch.multiple(clock, datetime=Shifted, _database_time=shifted_database_time):
        yield
