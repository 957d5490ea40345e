"""Invented invoices, till receipts and statements, each in a layout of its own."""

import pytest

from tests.app.extraction.rows.lists import OPTIONAL, read, table, values

STATEMENT = (
    "{type: list, fields: {date: {type: date, required: false}, description: text,"
    f" paid_out: {OPTIONAL}, paid_in: {OPTIONAL}, balance: {OPTIONAL}}}}}"
)

INVOICES = {
    "fees and expenses in tables of their own": (
        """Narrative|Hours|Rate|Amount
Lease review|2|250.00|500.00
Call|0.5|180.00|90.00
Total fees|||590.00

Date|Description|Amount
04/02/2025|Search|7.00
06/02/2025|Courier|24.50
Total expenses||31.50

Net 621.50""",
        {"Lease review": "500.00", "Call": "90.00", "Search": "7.00", "Courier": "24.50"},
    ),
    "an unnamed subtotal and an unknown tax": (
        """Goods|Quantity|Rate|Amount
Pipe|10|85.00|850.00
Elbow|3|50.00|150.00
|||1,000.00
Levy||9%|90.00
Total|||1,090.00""",
        {"Pipe": "850.00", "Elbow": "150.00"},
    ),
    "columns before and after tax": (
        """Description|Excl. VAT|VAT|Incl. VAT
Line rental|40.00|8.00|48.00
Calls|25.00|5.00|30.00
Total|65.00|13.00|78.00""",
        {"Line rental": "40.00", "Calls": "25.00"},
    ),
    "a discount under an unknown heading": (
        """Item|Qty|Price|Alennus|Amount
Advice|2|95.00||190.00
Travel|4|2.50||10.00
Licence|1|400.00|10%|360.00""",
        {"Advice": "190.00", "Travel": "10.00", "Licence": "360.00"},
    ),
    "line numbers that rise by the quantity": (
        """#|Item|Shipped|Price|Extension
1|Hinge|1|4.00|4.00
2|Latch|1|9.50|9.50
3|Hook|1|2.00|2.00
4|Bolt|3|2.00|6.00""",
        {"Hinge": "4.00", "Latch": "9.50", "Hook": "2.00", "Bolt": "6.00"},
    ),
    "a breakdown under each item": (
        "Compute 120.00\nCharges 100.00\nVAT 20.00\nDisk 12.00\nCharges 10.00\nVAT 2.00\n"
        "Total 132.00",
        {"Compute": "120.00", "Disk": "12.00"},
    ),
    "a sum above each group": (
        "Design 300.00\nLogo 100.00\nSite 200.00\nPrint 70.00\nCards 30.00\nFlyers 40.00\n"
        "Total 370.00",
        {"Logo": "100.00", "Site": "200.00", "Cards": "30.00", "Flyers": "40.00"},
    ),
    "weights and counts under their items": (
        "Bananas 1.64 B\n0.824 kg x 1.99 GBP/kg\nRolls 1.56 B\n4 pcs x 0.39\nTOTAL 3.20",
        {"Bananas": "1.64", "Rolls": "1.56"},
    ),
    "barcodes after names": (
        "BREAD 007225003712 F 2.88 N\nCELLS 004133341501 6.97 X\nTOTAL 9.85",
        {"BREAD": "2.88", "CELLS": "6.97"},
    ),
    "misread quantities": (
        "1 Soup 4.00\ni Salad 5.00\n1BREAD 1.50\n2 pcs Roll 1.00\nTOTAL 11.50",
        {"Soup": "4.00", "Salad": "5.00", "BREAD": "1.50", "Roll": "1.00"},
    ),
    "a letter that belongs to the name": (
        "I Ching cards 4.00\nVitamin C 5.00\nTOTAL 9.00",
        {"I Ching cards": "4.00", "Vitamin C": "5.00"},
    ),
    "remarks between the figures of a row": (
        "Coil 100.00\nBasis: \n1 pc\n10 pcs 1,000.00\nTotal 1,000.00",
        {"Coil": "1000.00"},
    ),
    "codes with the names below": (
        "ITEM QTY PRICE AMOUNT\nFG-A0019 1 1.50 1.50\nGreen tea\nFG-H0001 2 4.00 8.00\nUdon\n"
        "TOTAL 9.50",
        {"Green tea": "1.50", "Udon": "8.00"},
    ),
    "codes with the names above": (
        "Hand cream\nSS4018 1 x 5.90 5.90\nSink tap\nWA33 - 5/60\n1 x 19.90 19.90\nTOTAL 25.80",
        {"Hand cream": "5.90", "Sink tap": "19.90"},
    ),
    "a count between the only item and the total": (
        "Milk 13.58\n2 x 6.79\nTotal sales 13.58",
        {"Milk": "13.58"},
    ),
    "a subtotal for each rate of tax, under a stray amount": (
        "Share capital 500.00\nLoaf 2 2.00 4.00\nRye 1 3.00 3.00\nTotal 0% 7.00\nBun 5 1.00 5.00\n"
        "Tart 2 3.00 6.00\nTotal 6% 11.00\nGST 0.66\nTotal 18.66",
        {"Loaf": "4.00", "Rye": "3.00", "Bun": "5.00", "Tart": "6.00"},
    ),
    "tax codes joined to the amounts": (
        "Rice 1.50KG\nSoap 4.50SR\nMilk 2.00Z\nTotal 6.50",
        {"Soap": "4.50", "Milk": "2.00"},
    ),
    "bullets": (
        "- Clearance: £120.00\n- Hedges: £45.00\n\nTotal: £165.00",
        {"Clearance": "120.00", "Hedges": "45.00"},
    ),
}

# In each, rent of 50.00 goes out and wages of 90.00 come in.
STATEMENTS = {
    "three columns": "Details|Paid out|Paid in\nRent|50.00\nWages||90.00",
    "Soll and Haben, and a value date": """Auszug vom 30.04.2025

Tag|Wert|Vorgang|Betrag
01.04.|01.04.|Rent|50.00 S
07.04.|08.04.|Wages|90.00 H""",
    "the direction in a column": "Date,Payee,Type,Amount\n2025-01-02,Rent,Debit,50.00\n"
    "2025-01-03,Wages,Credit,90.00",
    "balances among the credits": """Date|Details|Debit|Credit
|Stand 31 January||100.00
03/02/2025|Rent|50.00|
10/02/2025|Wages||90.00
|Total|50.00|90.00
|Solde au 28.02.2025||140.00""",
    "a table for each direction": """Date|Description|Amount
03/06/2025|Rent|50.00
Total withdrawals||50.00

Date|Description|Amount
05/06/2025|Wages|90.00
Total deposits||90.00""",
    "a card's, which counts what is owed": """Minimum payment 25.00

Date|Description|Amount
02/03/2025|Rent|50.00
10/03/2025|Wages|-90.00""",
}


@pytest.mark.parametrize("layout", INVOICES)
def test_items(layout):
    text, items = INVOICES[layout]
    field = read(table(text))
    assert values(field, "name", "amount") == list(items.items())
    assert field.confidence >= 0.8


@pytest.mark.parametrize("layout", STATEMENTS)
def test_money_out_and_in(layout):
    field = read(table(STATEMENTS[layout]), STATEMENT)
    moves = values(field, "description", "paid_out", "paid_in")
    assert moves == [("Rent", "50.00", None), ("Wages", None, "90.00")]
    assert field.confidence >= 0.95


def test_a_summary_of_taxes_is_not_the_list_where_the_items_do_not_add_up():
    text = "Paint 60.00\nBrush 30.00\nTotal 93.07\nCode % Amount Tax\nSR 6 87.80 5.27\nTotal 5.27"
    assert values(read(text), "name") == [("Paint",), ("Brush",)]


def test_an_overdrawn_balance_is_negative():
    text = table(
        "Date|Details|Paid out|Paid in|Balance",
        "01/05/2025|Brought forward|||20.00",
        "02/05/2025|Rent|50.00||30.00 D",
        "03/05/2025|Wages||90.00|60.00",
        "|Tax|10.00||50.00",
    )
    assert values(read(text, STATEMENT), "balance") == [("-30.00",), ("60.00",), ("50.00",)]
