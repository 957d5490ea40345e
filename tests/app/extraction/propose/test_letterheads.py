from app.extraction.propose.letterheads import find_addresses
from app.extraction.text.spans import TextSpan


def test_an_address_ends_before_the_next_label_and_may_leave_out_its_addressee():
    text = "Ship to: 2 Glebe Road, Bath BA1 1AA\nFrom: Quince Foods, 9 Kiln Road, York YO1 7HH\n"
    assert [span.of(text) for span in find_addresses(text, [TextSpan(0, len(text))])] == [
        "2 Glebe Road, Bath BA1 1AA",
        "Quince Foods, 9 Kiln Road, York YO1 7HH",
        "9 Kiln Road, York YO1 7HH",
    ]
