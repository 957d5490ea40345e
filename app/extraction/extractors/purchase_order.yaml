name: purchase_order
description: A purchase order, in which a buyer orders goods or services from a supplier.
instructions: Extract fields from the purchase order.

fields:
  order_number:
    type: identifier
    description: the number of the purchase order
    label: true
    labels: [order, po, bestellung, bestellnummer, commande, ordine, pedido]
    exclude: [date, datum, vat, tel, account, customer, supplier, vendor, quote]
    near: start
  date:
    type: date
    description: the date on which the order was placed
    label: true
    labels: [order, date, issued, raised, datum, bestelldatum, vom, fecha, data]
    exclude: [delivery, deliver, required, due, ship, lieferung, liefertermin, livraison]
    near: start
  buyer:
    type: text
    description: the company that places the order
    max_length: 120
    extent: phrase
    search: [buyer, ordered by, bill to, invoice to, besteller, acheteur]
    near: start
  supplier:
    type: text
    description: the company that the order is sent to
    max_length: 120
    extent: phrase
    search: [vendor, seller, lieferant, fournisseur, leverancier, fornitore, proveedor]
    near: start
  delivery_date:
    type: date
    description: the date by which the goods are wanted
    required: false
    label: true
    labels: [delivery, deliver, required, ship, lieferung, liefertermin, livraison]
  net:
    type: money
    description: the total before tax
    required: false
    labels: [net, subtotal, sub total, excl, before tax, netto, nettosumme, nettobetrag, total ht]
  tax:
    type: money
    description: the total amount of tax
    required: false
    labels: [vat, tax, gst, mwst, ust, umsatzsteuer, tva, btw, iva]
    exclude: [incl, excl, before, inkl, ohne, netto, brutto, "no", nr, id, reg, number]
  total:
    type: money
    description: the total of the order, with any tax
    final: true
    labels: [total, gesamt, brutto, endbetrag, totaal, totale, ttc]
    exclude: [subtotal, sub total, excl, excluding, before, total tax, total vat, netto, total ht]
  currency:
    type: currency
    description: the currency of the total
    required: false
    search: [total, währung, devise, valuta]
  items:
    type: list
    description: the goods and services that are ordered
    fields:
      name: {type: text, description: what is ordered}
      quantity: {type: number, required: false}
      unit_price: {type: money, required: false}
      amount: {type: money, description: the total of the line}

# The tolerance allows for rounding to the nearest five cents. Lines may be priced with or without tax.
checks:
  - abs(net + tax - total) <= 0.05
  - abs(sum(items.amount) - (net or total - (tax or 0))) <= 0.05 or abs(sum(items.amount) - total) <= 0.05
  - delivery_date >= date

template: "{{ document }}"

# Every example is invented.
examples:
  - text: |
      Fenwick Nurseries
      2 Glebe Road, Ashcombe
      Purchase order PO-7781
      Date: 14 March 2023
      Required by: 28 March 2023
      To: Larkspur Garden Supplies Ltd
      Description Qty Unit price Amount
      Compost, 50 l 4 6.50 26.00
      Twine 2 3.25 6.50
      Subtotal 32.50
      VAT 20% 6.50
      Total £39.00
    fields:
      order_number: PO-7781
      date: 14 March 2023
      buyer: Fenwick Nurseries
      supplier: Larkspur Garden Supplies Ltd
      delivery_date: 28 March 2023
      net: Subtotal 32.50
      tax: VAT 20% 6.50
      total: Total £39.00
      currency: £
      items:
        - {name: "Compost, 50 l", quantity: 4, unit_price: 6.50, amount: 26.00}
        - {name: Twine, quantity: 2, unit_price: 3.25, amount: 6.50}
  - text: |
      Lieferant: Wendling Werkzeuge GmbH, Am Wehr 3, 34117 Kassel
      Besteller: Tischlerei Brandhof
      Bestellung Nr. 40117 vom 19.09.2022
      Pos Artikel Menge Preis Betrag
      1 Holzbohrer 8 mm 5 Stk 3,20 16,00
      2 Versand 4,90
      Gesamtbetrag 20,90 EUR
    fields:
      order_number: "40117"
      date: 19.09.2022
      buyer: Tischlerei Brandhof
      supplier: Wendling Werkzeuge GmbH
      total: Gesamtbetrag 20,90
      currency: EUR
      items:
        - {name: Holzbohrer 8 mm, quantity: 5, unit_price: "3,20", amount: "16,00"}
        - {name: Versand, amount: "4,90"}
