import io

import pytest
from PIL import Image

from app.intake.boundaries import find_boundaries, seems_several
from app.reading.formats.dispatch import read_any
from app.reading.formats.page_files import cut
from tests.app.intake.files import invoice, message, pdf

PROSE = "\n".join(["The tenant shall keep the premises in good repair at all times and"] * 54)


@pytest.mark.parametrize(
    ("pages", "starts"),
    [
        ([invoice("A-101"), invoice("A-102"), invoice("77310", "Larkspur Ltd")], [2, 3]),
        ([invoice("A-101"), "Quince Supplies Ltd\nInvoice number: A-101\nNails 2.00"], []),
        ([invoice("A-101") + "\nPage 1 of 2", invoice("A-102") + "\nPage 2 of 2"], []),
        (["Offer\nSeite 1 von 2", "Terms\nSeite 2 von 2", "Offer\nSeite 1 von 1"], [3]),
        ([invoice("A-101"), "Terms of Quince Supplies Ltd\n" + PROSE], []),
        ([invoice("A-101"), "", invoice("A-102")], [3]),
        (["LEASE\n" + PROSE, "pay the rent.\n" + PROSE[:200] + ".", invoice("A-101")], [3]),
    ],
)
def test_a_page_starts_a_document_only_if_it_does_not_go_on(pages, starts):
    found = find_boundaries(read_any(pdf(*pages)))
    assert [each.page for each in found if each.is_start] == starts


def test_a_page_with_little_to_go_by_is_doubtful():
    [boundary] = find_boundaries(read_any(pdf(invoice("A-101"), "Notes\nDeliver to the yard")))
    assert boundary.is_doubtful


def test_after_a_full_page_a_change_of_vocabulary_starts_a_document():
    lease = (
        "Every tenant shall always maintain these rented premises, their garden, fences, gates,\n"
    )
    lease += "windows and chimneys in proper repair, and notify the landlord about damage.\n"
    recipe = "Lemon cake\nWhisk butter, sugar, yolks and grated lemon until creamy.\n"
    recipe += "Gently combine sifted flour, baking powder, vanilla, almonds, raisins and honey."
    [boundary] = find_boundaries(read_any(pdf(lease * 27, recipe)))
    assert boundary.is_start and "other_words" in [each.rule for each in boundary.rules]


def test_a_message_holds_several_documents_only_with_a_second_attachment():
    one = {"a.txt": invoice("A-101")}
    assert not seems_several(read_any(message(one)))
    assert seems_several(read_any(message(one | {"b.txt": invoice("A-102")})))


def test_a_part_of_a_pdf_takes_nothing_from_the_resources_that_pages_share():
    def stream(entries, content):
        return b"<<%b/Length %d>>stream\n%b\nendstream" % (entries, len(content), content)

    page = b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 99 99]/Resources 5 0 R/Contents %d 0 R>>"
    image = b"/Subtype/Image/Width %d/Height 1/ColorSpace/DeviceGray/BitsPerComponent 8"
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        b"<</Type/Pages/Kids[3 0 R 4 0 R]/Count 2>>",
        page % 6,
        page % 7,
        b"<</XObject<</A 8 0 R/B 9 0 R>>>>",
        *(stream(b"", b"q 99 0 0 99 0 0 cm /%b Do Q" % name) for name in (b"A", b"B")),
        *(stream(image % width, b"x" * width) for width in (111, 222)),
    ]
    body = b"".join(b"%d 0 obj\n%b\nendobj\n" % each for each in enumerate(objects, 1))
    whole = b"%PDF-1.4\n" + body + b"trailer<</Root 1 0 R>>\nstartxref\n0\n%%EOF"
    first, second = cut(whole, [(1, 1), (2, 2)], None)
    assert b"/Width 111" in first and b"/Width 222" not in first
    assert b"/Width 222" in second and b"/Width 111" not in second


def test_a_scan_is_cut_without_loss():
    pages = [Image.new("L", (9, 9), shade) for shade in (10, 20, 30)]
    pages[0].save(scan := io.BytesIO(), "TIFF", save_all=True, append_images=pages[1:])
    [part] = map(Image.open, map(io.BytesIO, cut(scan.getvalue(), [(2, 3)], None)))
    part.seek(1)
    assert (part.n_frames, part.getpixel((0, 0))) == (2, 30)
