"""The business terms of EN 16931 that are read from an e-invoice, and where a reading has them."""

from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict

Kind = Literal["text", "date", "amount", "number", "currency"]
Place = tuple[int, int]
"""Start and end, in code points from the start of the invoice's page."""

E_INVOICE_READER = "e-invoice/1"
LINES, VAT_BREAKDOWN = "BG-25", "BG-23"


class Term(NamedTuple):
    label: str
    kind: Kind = "text"


TERMS = {
    "BT-1": Term("Invoice number"),
    "BT-2": Term("Invoice date", "date"),
    "BT-3": Term("Type code"),
    "BT-5": Term("Currency", "currency"),
    "BT-6": Term("VAT accounting currency", "currency"),
    "BT-9": Term("Due date", "date"),
    "BT-10": Term("Buyer reference"),
    "BT-12": Term("Contract reference"),
    "BT-13": Term("Order number"),
    "BT-20": Term("Payment terms"),
    "BT-22": Term("Note"),
    "BT-25": Term("Preceding invoice"),
    "BT-27": Term("Seller"),
    "BT-30": Term("Seller registration"),
    "BT-31": Term("Seller VAT number"),
    "BT-35": Term("Seller street"),
    "BT-37": Term("Seller city"),
    "BT-38": Term("Seller post code"),
    "BT-40": Term("Seller country"),
    "BT-44": Term("Buyer"),
    "BT-46": Term("Buyer identifier"),
    "BT-48": Term("Buyer VAT number"),
    "BT-50": Term("Buyer street"),
    "BT-52": Term("Buyer city"),
    "BT-53": Term("Buyer post code"),
    "BT-55": Term("Buyer country"),
    "BT-59": Term("Payee"),
    "BT-72": Term("Delivery date", "date"),
    "BT-73": Term("Period start", "date"),
    "BT-74": Term("Period end", "date"),
    "BT-83": Term("Payment reference"),
    "BT-84": Term("Payment account"),
    "BT-86": Term("BIC"),
    "BT-91": Term("Debited account"),
    "BT-106": Term("Sum of lines", "amount"),
    "BT-107": Term("Allowances", "amount"),
    "BT-108": Term("Charges", "amount"),
    "BT-109": Term("Net amount", "amount"),
    "BT-110": Term("VAT", "amount"),
    "BT-111": Term("VAT in accounting currency", "amount"),
    "BT-112": Term("Total", "amount"),
    "BT-113": Term("Paid", "amount"),
    "BT-114": Term("Rounding", "amount"),
    "BT-115": Term("Amount due", "amount"),
}
GROUPS = {
    LINES: {
        "BT-126": Term("Line"),
        "BT-155": Term("Item number"),
        "BT-153": Term("Item"),
        "BT-154": Term("Description"),
        "BT-129": Term("Quantity", "number"),
        "BT-130": Term("Unit"),
        "BT-146": Term("Unit price", "amount"),
        "BT-149": Term("Price per", "number"),
        "BT-152": Term("VAT rate", "number"),
        "BT-131": Term("Amount", "amount"),
    },
    VAT_BREAKDOWN: {
        "BT-118": Term("VAT category"),
        "BT-119": Term("VAT rate", "number"),
        "BT-116": Term("Taxable amount", "amount"),
        "BT-117": Term("VAT amount", "amount"),
    },
}

# The codes of UNTDID 1001 that EN 16931 reads as a credit note.
CREDIT_NOTE_CODES = frozenset(
    {"81", "83", "261", "262", "296", "308", "381", "396", "420", "458", "532"}
)


class EInvoice(BaseModel):
    """An invoice's XML, written out as one page of a reading."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    syntax: Literal["UBL", "CII"]
    is_embedded: bool
    """Whether the XML was inside a PDF. Its page is then the last, and is not one of the PDF's."""
    page: int = 1
    terms: dict[str, tuple[Place, ...]]
    groups: dict[str, tuple[dict[str, Place], ...]]
    """The rows of each group that repeats."""
