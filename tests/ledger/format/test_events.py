import pytest

from ledger.format.events import EVENT_TYPES, PrincipalRevoked, event_type
from onrecord.errors import LedgerError
from tests.ledger.facts import ACTOR


def test_a_subclass_is_no_event_type_until_it_is_registered(ledger):
    class PrincipalSuspended(PrincipalRevoked):
        pass

    with pytest.raises(LedgerError, match="@event_type"):
        ledger.append([PrincipalSuspended(principal_id="p")], actor=ACTOR)
    assert ledger.size() == 0


def test_a_name_cannot_be_registered_twice():
    with pytest.raises(TypeError, match="already registered"):
        event_type(type("PrincipalRevoked", (PrincipalRevoked,), {}))
    assert EVENT_TYPES["PrincipalRevoked"] is PrincipalRevoked
