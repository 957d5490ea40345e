from app.reading.formats.dispatch import read_any
from app.reading.formats.office import package
from tests.app.reading.samples import docx, paragraph, refusal, run


def row(*cells, settings=""):
    return f"<w:tr>{settings}{''.join(f'<w:tc>{paragraph(cell)}</w:tc>' for cell in cells)}</w:tr>"


def test_tracked_changes_are_accepted_and_noted():
    changes = f"<w:del><w:r><w:delText>30</w:delText></w:r></w:del><w:ins>{run('60')}</w:ins>"
    reading = read_any(docx(f"<w:p>{run('Net ')}{changes}</w:p>"))
    assert reading.text == "Net 60"
    assert "tracked changes" in reading.notes[0]


def test_struck_and_hidden_text_is_left_out_and_noted():
    runs = run("30", "<w:strike/>") + run("45", "<w:vanish/>") + run("60", '<w:strike w:val="0"/>')
    reading = read_any(docx(f"<w:p>{run('Net ')}{runs}</w:p>"))
    assert (reading.text, len(reading.notes)) == ("Net 60", 2)


def test_table_rows_are_lines_without_the_deleted_ones():
    deleted = row("Hinge", "1", "4.00", settings="<w:trPr><w:del/></w:trPr>")
    table = f"<w:tbl>{row('Plank', '1', '399,00')}{deleted}{row('Total', '', '399,00')}</w:tbl>"
    assert read_any(docx(table)).text == "Plank\t1\t399,00\nTotal\t\t399,00"


def test_headers_notes_and_footers_surround_the_body():
    parts = {kind: paragraph(kind) for kind in ("footer", "footnotes", "header")}
    text = read_any(docx(paragraph("body"), **parts)).text
    assert text.split() == ["header", "body", "footnotes", "footer"]


def test_a_text_box_is_read_once_and_a_field_by_its_result():
    box = f"<w:txbxContent>{paragraph('Paid')}</w:txbxContent>"
    both = f"<mc:Choice>{box}</mc:Choice><mc:Fallback>{box}</mc:Fallback>"
    field = f"<w:r><w:instrText>DATE</w:instrText></w:r>{run('4 March')}"
    body = f"<w:p>{field}<w:r><mc:AlternateContent>{both}</mc:AlternateContent></w:r></w:p>"
    assert read_any(docx(body)).text == "4 March\nPaid"


def test_clauses_get_the_numbers_that_word_shows():
    levels = "".join(
        f'<w:lvl w:ilvl="{depth}"><w:start w:val="1"/><w:numFmt w:val="{style}"/>'
        f'<w:lvlText w:val="{label}"/></w:lvl>'
        for depth, (style, label) in enumerate([("upperRoman", "%1."), ("lowerLetter", "%1(%2)")])
    )
    numbering = (
        f'<w:abstractNum w:abstractNumId="7">{levels}</w:abstractNum>'
        '<w:num w:numId="1"><w:abstractNumId w:val="7"/></w:num>'
    )
    body = "".join(
        paragraph("x", f'<w:numPr><w:ilvl w:val="{depth}"/><w:numId w:val="1"/></w:numPr>')
        for depth in (0, 1, 1, 0, 1)
    )
    text = read_any(docx(body, numbering=numbering)).text
    assert text == "I. x\nI(a) x\nI(b) x\nII. x\nII(a) x"


def test_an_entity_does_not_pull_in_a_file(tmp_path):
    (other := tmp_path / "other.txt").write_text("private")
    prologue = f'<!DOCTYPE d [<!ENTITY other SYSTEM "{other.as_uri()}">]>'
    assert read_any(docx(paragraph("Total&other;"), prologue)).text == "Total"


def test_a_file_that_unpacks_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(package, "MAX_UNPACKED_BYTES", 10_000)
    assert "unpacked" in refusal(docx("<w:p/>" * 2000), read_any).detail


def test_broken_xml_is_corrupt():
    assert refusal(docx("<w:p>"), read_any).code == "corrupt"
