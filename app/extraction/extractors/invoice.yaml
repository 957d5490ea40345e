name: invoice
description: A supplier's invoice or credit note, with its line items.
instructions: Extract fields from the invoice.
review_below: 0.9
key: [seller, invoice_number]

fields:
  invoice_number:
    type: identifier
    term: BT-1
    description: the invoice number
    label: true
    labels:
      [invoice, vat invoice, credit note, rechnung, handelsrechnung, gutschrift, facture, avoir,
       factuur, fattura, faktura]
    exclude: [order, po, customer, account, client, klant, kunde, date, datum, vat, tel, iban]
    near: start
  date:
    type: date
    term: BT-2
    description: the date on which the invoice was issued
    label: true
    labels:
      [invoice, issued, date, tax point, datum, rechnung, rechnungs lieferdatum, vom, facture,
       factuur, fattura, fecha, data]
    exclude: [due, order, delivery, period, fällig, lieferung, bestellung, limite, échéance, verval]
    near: start
  seller:
    type: text
    term: BT-27
    description: the company that issued the invoice
    looks_like: business
    max_length: 120
    exclude:
      [bill to, billed to, invoice to, sold to, ship to, deliver to, customer, client, buyer, kunde,
       käufer, rechnungsempfänger, facturé à]
    search: [seller, sold by, supplier, verkäufer, vendeur]
    near: start
  total:
    type: money
    term: BT-112
    description: the total of the invoice, tax included
    final: true
    labels:
      [total, amount due, balance due, payable, gesamt, brutto, endbetrag, totaal, totale, ttc,
       à payer, razem, ogółem, zu zahlen, 合計, 請求金額, 請求額]
    exclude:
      [subtotal, sub total, excl, excluding, before, total tax, total taxes, total vat, netto,
       zuschlag, abschlag, total ht, carried forward, brought forward, carried over, übertrag,
       à reporter]
  currency:
    type: currency
    term: BT-5
    description: the currency of the total
    required: false
    search: [total, währung, devise, valuta]
  buyer:
    type: text
    term: BT-44
    description: the customer to whom the invoice is addressed
    required: false
    max_length: 120
    extent: phrase
    search: [bill to, billed to, invoice to, sold to, buyer, käufer, empfänger, facturé à]
    near: start
  order_number:
    type: identifier
    term: BT-13
    description: the number of the buyer's purchase order
    required: false
    label: true
    labels: [order, po, bestellung, bestellnummer, commande, ordine, pedido]
    exclude: [date, datum]
    near: start
  due_date:
    type: date
    term: BT-9
    description: the date by which the invoice must be paid
    required: false
    label: true
    labels: [due, pay by, payable, fällig, zahlbar, échéance, verval, scadenza, vencimiento]
  net:
    type: money
    term: BT-109
    description: the total before tax
    required: false
    labels:
      [net, subtotal, sub total, excl, before tax, untaxed, netto, nettosumme, nettobetrag,
       ohne ust, total ht, subtotaal, imponibile, base imponible, 小計]
  tax:
    type: money
    term: BT-110
    description: the total amount of tax
    required: false
    labels: [vat, tax, gst, mwst, ust, umsatzsteuer, steuerbetrag, tva, btw, iva, 消費税]
    exclude: [incl, excl, before, inkl, ohne, netto, brutto, "no", nr, id, reg, number]
  iban:
    type: iban
    term: BT-84
    description: the seller's account, into which the invoice is paid
    required: false
  is_credit_note:
    type: boolean
    term: BT-3
    description: whether the document is a credit note
    required: false
    search: [credit note, credit memo, gutschrift, avoir, creditnota, nota di credito]
    near: start
  items:
    type: list
    term: BG-25
    description: the goods and services that are charged for
    required: false
    fields:
      name: {type: text, term: BT-153, description: what was sold}
      quantity: {type: number, term: BT-129, required: false}
      unit_price: {type: money, term: BT-146, required: false}
      amount: {type: money, term: BT-131, description: the total of the line}

# The tolerance allows for rounding to the nearest five cents. Lines may be priced with or without tax.
checks:
  - abs(net + tax - total) <= 0.05
  - abs(sum(items.amount) - (net or total - (tax or 0))) <= 0.05 or abs(sum(items.amount) - total) <= 0.05
  - due_date >= date

# With examples to follow, one call for all the fields does as well as one for each.
template: "{{ document }}"

# Every example is invented.
examples:
  - text: |
      INVOICE
      Bill to: Fenwick Dental Care
      Order number: 77120
      Invoice number: TP-2023-0418
      Invoice date: 17 April 2023
      Due date: 17 May 2023
      Description Qty Unit price Amount
      Letterhead, A4 4 22.50 90.00
      Appointment cards 10 6.00 60.00
      Subtotal 150.00
      VAT 20% 30.00
      Total £180.00
      Thornfield Print Ltd, 9 Kiln Road, Ashcombe
      IBAN GB33 BUKB 2020 1555 5555 55
    fields:
      invoice_number: TP-2023-0418
      date: 17 April 2023
      seller: Thornfield Print Ltd
      total: Total £180.00
      currency: £
      buyer: Fenwick Dental Care
      order_number: "77120"
      due_date: 17 May 2023
      net: Subtotal 150.00
      tax: "30.00"
      iban: GB33 BUKB 2020 1555 5555 55
      is_credit_note: false
      items:
        - {name: "Letterhead, A4", quantity: 4, unit_price: 22.50, amount: 90.00}
        - {name: Appointment cards, quantity: 10, unit_price: 6.00, amount: 60.00}
  - text: |
      Oakhurst Tiles Inc.
      CREDIT NOTE CN-310
      Date: June 2, 2023
      Customer: Lark & Finch Interiors
      Returned tiles 42.00
      Total credited USD 42.00
    fields:
      invoice_number: CN-310
      date: June 2, 2023
      seller: Oakhurst Tiles Inc.
      total: Total credited USD 42.00
      currency: USD
      buyer: Lark & Finch Interiors
      is_credit_note: true
      items:
        - {name: Returned tiles, amount: 42.00}
  - text: |
      Wendling Werkzeuge GmbH, Am Wehr 3, 34117 Kassel
      Tischlerei Brandhof
      Kundennummer: 40388
      Rechnung Nr. 905512 vom 21.09.2022
      Lieferdatum: 19.09.2022
      Pos Artikel Menge Preis Betrag
      1 Holzbohrer 8 mm 5 Stk 3,20 16,00
      2 Versand 4,90
      Nettosumme 20,90
      MwSt. 19 % 3,97
      Gesamtbetrag 24,87 EUR
    fields:
      invoice_number: "905512"
      date: 21.09.2022
      seller: Wendling Werkzeuge GmbH
      total: Gesamtbetrag 24,87
      currency: EUR
      buyer: Tischlerei Brandhof
      net: Nettosumme 20,90
      tax: "3,97"
      is_credit_note: false
      items:
        - {name: Holzbohrer 8 mm, quantity: 5, unit_price: "3,20", amount: "16,00"}
        - {name: Versand, amount: "4,90"}
