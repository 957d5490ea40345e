import pytest

from app.reading.formats.dispatch import read_any


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        (
            "<p>To<b>tal</b>\n  3&nbsp;038,14&euro;</p><p>Paid<br>cash</p>",
            "Total 3\xa0038,14€\nPaid\ncash",
        ),
        (
            "<table><tr><td><p>Tea</p><td>1<td>399<tr><td>Sum<td><td>399</table>",
            "Tea\t1\t399\nSum\t\t399",
        ),
        ("<html><style>p{}</style><script>x=1</script><!-- no --><p>Total", "Total"),
        ('<p hidden>1</p><p style="display: none">2</p><p>Net <del>30</del> 60</p>', "Net 60"),
        ("<pre>Tea    3.00\nTotal  3.00</pre>", "Tea    3.00\nTotal  3.00"),
        ('<p>Buyer<input value="Alder"><input type=hidden value=x></p>', "Buyer Alder"),
        ("<p><select><option>30<option selected>60</select> days</p>", "60 days"),
        ("<html>" + "<span>" * 3000 + "Total", "Total"),
    ],
    ids=lambda value: value[:24],
)
def test_a_page_reads_as_a_browser_shows_it(markup, text):
    assert read_any(markup.encode()).text == text


@pytest.mark.parametrize("encoding", ["cp1250", "utf-8-sig", "utf-16", "utf-16-be"])
def test_the_declared_charset_holds_unless_the_page_was_saved_as_unicode(encoding):
    page = '<!DOCTYPE html><meta charset="windows-1250"><p>120 Kč'
    reading = read_any(page.encode(encoding))
    assert (reading.text, reading.media_type) == ("120 Kč", "text/html")
