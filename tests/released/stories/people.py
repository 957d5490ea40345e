"""A key that expires, and a person whose roles change."""

from app.records.catalog.people import Person, admit
from app.settings import Settings
from app.wiring import open_service
from tests.released.steps import onrecord


def story():
    onrecord("keys", "create", "--role", "auditor", "--expires", "2999-12-31")
    person = Person(issuer="https://id.example.com", subject="1", name="A reviewer", groups=())
    with open_service(Settings()) as service:
        admit(service.ledger, person, ("reviewer",))
        admit(service.ledger, person, ("auditor", "reviewer"))
