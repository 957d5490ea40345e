name: receipt
description: A till receipt.
instructions: Extract fields from the receipt.
precedents: 1
review_below: 0.99

# In the order in which a receipt prints them, which a small model finds easiest.
fields:
  company:
    type: text
    description: the name of the business
    extent: phrase
    looks_like: business
    max_length: 100
    exclude: [invoice, receipt, goods sold, tel, fax, cashier]
  address:
    type: text
    description: its full postal address, from the street number to the town and state
    extent: lines
    looks_like: address
    max_length: 250
    exclude:
      [tel, phone, telephone, fax, mobile, email, e-mail, "@", www, gst, vat, tax, reg, registration,
       invoice, receipt, bill, date, cashier, qty, total]
  date:
    type: date
    description: the date of purchase
  total:
    type: money
    final: true
    description: the final total to pay, after tax and rounding
    labels:
      [total, subtotal, due, payable, to pay, amount paid, net, nett, rounded, grand, inclusive, including,
       after discount, after savings, summe, gesamt, endbetrag, zu zahlen, ttc, à payer, 合計]
    exclude:
      [excl, excluding, before, change, tendered, saving, discount, qty,
       total tax, total gst, total vat, tax total, tax payable, gst payable, vat payable]

# With examples to follow, one call for all the fields does as well as one for each.
template: "{{ document }}"

# Every example is invented.
examples:
  - text: |
      Welcome!
      Larkspur Garden Supplies Ltd
      Unit 4, Millbrook Trading Park,
      Weir Lane
      Ashcombe AS4 7QD
      Tel: 01632 960118
      Receipt 20931 14 Mar 2023 10:42
      Compost 40L 2 x 6.50 13.00
      Twine 3.24
      Subtotal 16.24
      Tax 3.25
      Total 19.49
      Cash 20.00
      Change 0.51
    fields:
      company: Larkspur Garden Supplies Ltd
      address: Unit 4, Millbrook Trading Park, Weir Lane Ashcombe AS4 7QD
      date: 14 Mar 2023
      total: Total 19.49
  - text: |
      NOODLE HARBOUR
      HARBOUR LIGHT FOODS PTE LTD
      558201-K
      NO. 18 & 20, LANTERN STREET 5/2
      EAST QUAY INDUSTRIAL
      ESTATE,40771 PORT AMBER,
      SOUTH PROVINCE.
      GST ID: 004471902
      TAX INVOICE
      DATE: 23/08/2021 19:05
      FRIED RICE 1 8.90
      ICED TEA 2 5.20
      TOTAL (EXCLUDING GST): 14.10
      GST: 0.99
      TOTAL (INCLUSIVE OF GST): 15.09
      CASH 50.00
      CHANGE 34.91
      GST SUMMARY AMOUNT TAX
      TOTAL: 14.10 0.99
    fields:
      company: HARBOUR LIGHT FOODS PTE LTD
      address: NO. 18 & 20, LANTERN STREET 5/2 EAST QUAY INDUSTRIAL ESTATE,40771 PORT AMBER, SOUTH PROVINCE.
      date: 23/08/2021
      total: "TOTAL (INCLUSIVE OF GST): 15.09"
  - text: |
      COPY
      OKORO HARDWARE &
      PAINT (WEST) CO. LTD (730415-D)
      LOT 62, KESTREL ROAD
      LINDEN HEIGHTS
      20815 MARLOW BAY
      NORTHLAND
      TEL 555-0142
      BRUSH 50MM 3 X 4.21 12.63
      TOTAL SALES 12.63
      ROUNDING 0.02
      TOTAL ROUNDED 12.65
      CARD 12.65
      06-11-19 11:52
      THANK YOU
    fields:
      company: OKORO HARDWARE & PAINT (WEST) CO. LTD
      address: LOT 62, KESTREL ROAD LINDEN HEIGHTS 20815 MARLOW BAY NORTHLAND
      date: 06-11-19
      total: TOTAL ROUNDED 12.65
