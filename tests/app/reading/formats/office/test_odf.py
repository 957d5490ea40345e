import pytest

from app.reading.formats.dispatch import read_any
from tests.app.reading.samples import archive, refusal

NAMESPACES = " ".join(
    f'xmlns:{prefix}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
    for prefix, name in {"o": "office", "x": "text", "t": "table", "s": "style"}.items()
)
STYLES = """
<s:style s:name="raised"><s:text-properties s:text-position="super 58%"/></s:style>
<s:style s:name="struck"><s:text-properties s:text-line-through-style="solid"/></s:style>
<s:style s:name="old" s:parent-style-name="struck"/>
<s:style s:name="hidden"><s:table-properties t:display="false"/></s:style>"""


def odf(kind, body, **parts):
    content = (
        f"<o:document-content {NAMESPACES}><o:automatic-styles>{STYLES}</o:automatic-styles>"
        f"<o:body><o:{kind}>{body}</o:{kind}></o:body></o:document-content>"
    )
    media_type = f"application/vnd.oasis.opendocument.{kind}"
    return archive({"mimetype": media_type, "content.xml": content, **parts})


def cell(text, attributes=""):
    return f"<t:table-cell {attributes}><x:p>{text}</x:p></t:table-cell>"


def row(*cells, attributes=""):
    return f"<t:table-row {attributes}>{''.join(cells)}</t:table-row>"


def sheet(*rows, attributes='t:name="A"'):
    return f"<t:table {attributes}>{''.join(rows)}</t:table>"


def test_a_text_reads_as_it_prints():
    table = sheet(
        row(cell("Item"), cell("Qty"), cell("Price")),
        row(
            cell("Delivery", 't:number-columns-spanned="2"'),
            "<t:covered-table-cell/>",
            cell("4.00"),
        ),
    )
    body = f"""
    <x:tracked-changes><x:changed-region><x:p>Deleted</x:p></x:changed-region></x:tracked-changes>
    <x:h>Invoice<x:s/>7<o:annotation><x:p>Check</x:p></o:annotation></x:h>
    {table}
    <x:p>Total<x:tab/><x:span x:style-name="old">$70</x:span>$64<x:span x:style-name="raised"
    >75</x:span><x:note><x:note-citation>1</x:note-citation><x:note-body><x:p>With tax</x:p>
    </x:note-body></x:note></x:p>"""
    page = "<s:master-page><s:header><x:p>Larch Ltd</x:p></s:header></s:master-page>"
    styles = f"<o:document-styles {NAMESPACES}>{page}</o:document-styles>"
    reading = read_any(odf("text", body, **{"styles.xml": styles}))
    assert reading.text == (
        "Larch Ltd\n\nInvoice 7\nItem\tQty\tPrice\nDelivery\t\t4.00\nTotal\t$64.75\n\nWith tax"
    )
    assert len(reading.tables) == 1
    assert len(reading.notes) == 4


@pytest.mark.parametrize(
    ("kind", "stored", "shown", "read"),
    [
        ("currency", "-1234.5", "-1.234,50 €", "-1234.50 €"),
        ("currency", "-1234.5", "($1,234.50)", "$-1234.50"),
        ("float", "1234", "1.234", "1234"),
        ("float", "1.234", "1,234", "1.234"),
        ("float", "42", "000042", "000042"),
        ("float", "5550142", "555-0142", "555-0142"),
        ("float", "1234567.8", "###", "1234567.8"),
        ("float", "1234567", "1.2 m", "1234567"),
        ("percentage", "0.195", "19,5 %", "19.5 %"),
        ("date", "2024-03-04", "03/04/24", "2024-03-04"),
        ("date", "2024-03-04T09:30:00", "04.03.24 09:30", "2024-03-04 09:30"),
        ("time", "PT15H30M00S", "3:30 PM", "15:30"),
        ("boolean", "true", "WAHR", "TRUE"),
    ],
)
def test_a_value_reads_the_same_from_any_locale(kind, stored, shown, read):
    name = f"{kind}-value" if kind in ("date", "time", "boolean") else "value"
    one = cell(shown, f'o:value-type="{kind}" o:{name}="{stored}"')
    assert read_any(odf("spreadsheet", sheet(row(one)))).text == f"A\n{read}"


def test_repeats_are_written_out_and_blank_ones_cost_nothing():
    blank = '<t:table-cell t:number-columns-repeated="16000"/>'
    rows = (
        row(
            cell("5", 't:number-columns-repeated="2"'),
            blank,
            attributes='t:number-rows-repeated="2"',
        ),
        row(blank, attributes='t:number-rows-repeated="1048000"'),
    )
    hidden = sheet(row(cell("Margin")), attributes='t:name="B" t:style-name="hidden"')
    reading = read_any(odf("spreadsheet", sheet(*rows) + hidden))
    assert (reading.text, reading.notes) == (
        "A\n5\t5\n5\t5",
        ("The hidden sheet 'B' was left out.",),
    )


def test_a_formula_without_a_result_leaves_its_sheet_unread():
    rows = row(cell("Total"), '<t:table-cell t:formula="of:=1+2"/>')
    assert read_any(odf("spreadsheet", sheet(rows))).unread_pages == (1,)


def test_what_cannot_be_read_is_refused():
    many = row(
        cell("x", 't:number-columns-repeated="16000"'), attributes='t:number-rows-repeated="999999"'
    )
    locked = {
        "META-INF/manifest.xml": "<manifest><file-entry><encryption-data/></file-entry></manifest>"
    }
    files = odf("spreadsheet", sheet(many)), odf("text", "", **locked), odf("presentation", "")
    codes = [refusal(data, read_any).code for data in files]
    assert codes == ["too_large", "encrypted", "unsupported_format"]
