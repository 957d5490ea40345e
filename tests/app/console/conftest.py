import re

import pytest
from fastapi.testclient import TestClient

from app.records.catalog.principals import create_key
from app.records.documents.ingest import ExtractionOptions, ingest
from app.records.documents.submission import read_submission
from app.site import Site

ORDER = """\
name: order
review_below: 0
fields:
  paid: {type: boolean}
  items:
    type: list
    max_items: 9  # So the model writes the rows.
    fields:
      name: {type: text}
      amount: {type: money, label: false}
"""
ORDER_TEXT = "Tea 3.00\nScone 4.50\nJam 1.25\nCream 0.75\n"
ORDER_ANSWER = {
    "paid": True,
    "items": [{"name": "Tea", "amount": "3.00"}, {"name": "Scone", "amount": "4.50"}],
}
UNDATED = {"shop": "Quince Cafe", "date": None, "total": "9.00"}


def send_file(harness, data, extractor="bill", **label):
    return ingest(
        harness.ledger,
        read_submission(data, **label),
        ExtractionOptions(extractor),
        actor=harness.actor,
    )


def an_order(harness):
    harness.register(ORDER)
    return harness.extract(ORDER_TEXT, ORDER_ANSWER, extractor="order")


def rows(harness, document_id):
    items = harness.values(document_id)["items"]
    return [(row["name"].value, row["amount"].value) for row in items]


class Visitor(TestClient):
    """Asks as a browser with no JavaScript does."""

    def __init__(self, harness):
        site = Site(harness.service, with_engine=False)
        super().__init__(site, headers={"Accept": "text/html"})
        self.harness = harness

    def sign_in(self, role, **form):
        self.cookies.clear()
        self.key = create_key(self.harness.ledger, role, None, actor=self.harness.actor)
        page = self.post("/", data={"key": self.key.key, "csrf": token(self.get("/")), **form})
        self.csrf = token(page)
        return page

    def submit(self, path, **form):
        return self.post(path, data={"csrf": self.csrf, **form})

    def review(self, document_id, action, form, revision=None):
        now = self.harness.conclusion(document_id)
        query = f"extractor={now.extractor}&revision={revision or now.revision}"
        form = {"action": action, "reason": "Misread.", **form}
        return self.submit(f"/console/documents/{document_id}/review?{query}", **form)


def token(page):
    return re.search(r'name="csrf" value="(.*?)"', page.text)[1]


@pytest.fixture
def visitor(harness):
    with Visitor(harness) as opened:
        opened.sign_in("admin")
        yield opened
