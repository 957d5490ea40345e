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


def send_file(desk, data, extractor="bill", **label):
    return ingest(
        desk.ledger, read_submission(data, **label), ExtractionOptions(extractor), actor=desk.actor
    )


def an_order(desk):
    desk.register(ORDER)
    return desk.extract(ORDER_TEXT, ORDER_ANSWER, extractor="order")


def rows(desk, document_id):
    items = desk.values(document_id)["items"]
    return [(row["name"].value, row["amount"].value) for row in items]


class Visitor(TestClient):
    """Asks as a browser with no JavaScript does."""

    def __init__(self, desk):
        site = Site(desk.service, with_engine=False)
        super().__init__(site, headers={"Accept": "text/html"})
        self.desk = desk

    def sign_in(self, role, **form):
        self.cookies.clear()
        self.key = create_key(self.desk.ledger, role, None, actor=self.desk.actor)
        page = self.post("/", data={"key": self.key.key, "csrf": token(self.get("/")), **form})
        self.csrf = token(page)
        return page

    def submit(self, path, **form):
        return self.post(path, data={"csrf": self.csrf, **form})

    def review(self, document_id, action, form, revision=None):
        now = self.desk.conclusion(document_id)
        query = f"extractor={now.extractor}&revision={revision or now.revision}"
        form = {"action": action, "reason": "Misread.", **form}
        return self.submit(f"/console/documents/{document_id}/review?{query}", **form)


def token(page):
    return re.search(r'name="csrf" value="(.*?)"', page.text)[1]


@pytest.fixture
def visitor(desk):
    with Visitor(desk) as opened:
        opened.sign_in("admin")
        yield opened
