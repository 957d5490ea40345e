from tests.app.records.documents.test_nested_and_computed import ANSWER, SHIPMENT, TEXT


def test_nested_fields_are_edited_and_computed_ones_only_shown(visitor):
    harness = visitor.harness
    harness.register(SHIPMENT)
    document_id = harness.extract(TEXT, ANSWER, extractor="shipment")
    page = visitor.get(f"/console/documents/{document_id}/review?extractor=shipment").text
    assert 'name="value:order.lines.1.price.net"' in page
    assert "= total - order.net" in page and 'name="value:tax"' not in page

    form = {"value:to.city": "Leeds", "value:order.lines.0.name": "M8", "remove": "order.lines.0"}
    form |= {"new:order.lines.name": "Washer", "new:order.lines.price.net": "1.00"}
    assert visitor.review(document_id, "correct", form).status_code == 200
    values = harness.conclusion(document_id).values
    assert [line["name"] for line in values["order"]["lines"]] == ["Nut", "Washer"]
    assert (values["to"]["city"], values["tax"]) == ("Leeds", "5.00")
    assert "is computed as" in visitor.get(f"/console/documents/{document_id}").text
