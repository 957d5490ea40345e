"""The editor's form and the pages' roles, with no browser."""

import pytest
from starlette.datastructures import FormData

from app.console.pages.extractors import accuracy, editor, overview, versions
from app.console.view_models.extractors.form import BLANK, Row, apply_draft, draft_of, read_draft
from app.extraction.builtin import BUILT_IN, built_in, starter_file
from app.extraction.definition import parse_extractor
from app.extraction.spec.writing import to_data, to_yaml
from app.queue.protocol import Job
from app.state.record import load_document
from tests.app.console.conftest import ORDER, Visitor
from tests.harness import BILL, open_harness

UNUSUAL = """\
name: "null"
cautious: true
review_below: 0.5
max_error: 0.07
fields:
  seller: {type: object, required: false, fields: {name: text, vat: vat_number}}
  size: {type: choice, choices: ["no", "1,5 l", "007"], description: "two\\nlines # of it"}
  tags: {type: list, of: money}
  net: money
  twice: {type: money, compute: net * 2}
"""
ROLES = {
    "extractors_page extractor_page versions_page": {"writer", "reviewer", "auditor"},
    "editor_page save_extractor extract_latest_again try_version": {"writer"},
    "accuracy_page": {"auditor"},
    "train_now promote_version roll_back_version": set(),
}


def parse(source):
    return parse_extractor(source.encode(), "test.yaml")


def saved(draft, base):
    return parse(to_yaml(apply_draft(draft, base)))


@pytest.mark.parametrize("source", [*BUILT_IN, BILL, ORDER, UNUSUAL], ids=lambda s: s[:14])
def test_saving_an_untouched_form_changes_nothing(source):
    extractor = built_in(source) if source in BUILT_IN else parse(source)
    data = to_data(extractor)
    assert saved(draft_of(data), data).model_dump_json() == extractor.model_dump_json()


def test_an_example_follows_the_fields_that_are_renamed_and_removed():
    data = to_data(parse(starter_file("orders")))
    draft = draft_of(data)
    draft.rows[0].name = "seller"
    draft.rows[3].columns[0].name = "goods"
    del draft.rows[1]
    (example,) = saved(draft, data).examples
    assert list(example.fields) == ["seller", "date", "items", "total"]
    assert example.fields["items"][0] == {"goods": "Compost", "amount": "13.00"}


def test_columns_belong_to_the_table_above_them_and_blank_rows_are_left_out():
    rows = [
        ("field", Row("size", "choice", choices="small, large,", required="no")),
        ("column", Row("left over")),
        ("field", Row()),
        ("field", Row("items", "table")),
        ("column", Row("price", "money")),
    ]
    boxes = [
        (f"row:{key}", value)
        for level, row in rows
        for key, value in (vars(row) | {"level": level, "columns": ""}).items()
    ]
    extractor = saved(read_draft(FormData([("name", "a"), ("max_error", "7"), *boxes])), BLANK)
    size, items = extractor.fields
    assert (size.choices, size.required, size.fields) == (("small", "large"), False, ())
    assert [(each.name, each.type) for each in items.fields] == [("price", "money")]
    assert (extractor.max_error, extractor.spot_check) == (0.07, 0)


def test_each_route_admits_only_its_roles_and_an_unused_built_in_has_every_page(tmp_path, tiny):
    routes = [r for module in (overview, editor, accuracy, versions) for r in module.router.routes]
    admitted = {route.name: set() for route in routes}
    with open_harness(tmp_path, tiny) as harness, Visitor(harness) as visitor:
        for role in ("auditor", "reviewer", "writer"):
            visitor.sign_in(role)
            for route in routes:
                path = route.path.format(extractor_name="receipt", number=1)
                found = visitor.request(
                    *route.methods, path, headers={"X-CSRF-Token": visitor.csrf}
                )
                assert found.status_code in (200, 403, 422), route.name
                admitted[route.name] |= {role} if found.status_code != 403 else set()
    assert admitted == {name: roles for names, roles in ROLES.items() for name in names.split()}


def test_an_edit_is_tried_again_and_its_bound_says_what_it_still_needs(tmp_path, tiny):
    with open_harness(tmp_path, tiny) as harness, Visitor(harness) as visitor:
        visitor.sign_in("admin")
        document_id, path = harness.extract(), "/console/extractors/bill"
        visitor.submit("/console/editor?extractor=bill", source=f"{BILL}max_error: 0.05\n")
        assert "Extract 1 again with version 2" in visitor.get(path).text
        for _ in range(2):
            assert "again with" not in visitor.submit(f"{path}/extractions").text
        _, again = load_document(harness.ledger, document_id).extractions
        harness.run(Job(document_id, again))
        harness.approve(document_id)

        assert "until training has found a threshold" in visitor.get(f"{path}/accuracy").text
        trained = visitor.submit(f"{path}/training").text
        assert "At most 5% wrong in shop, date, total" in trained and "more approved" in trained
