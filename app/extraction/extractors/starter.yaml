# An extractor says what to take from a document. Change the fields and the example to suit yours.
name: starter
instructions: Extract fields from the purchase order.

# Settles 03/04/2021 and 1.234 where the document itself does not.
# locale: en_GB

# Types: text, identifier, date, time, money, currency, number, integer, duration, boolean, choice,
# list.
# The model reads each description. A required field that is not found needs review.
fields:
  supplier: {type: text, description: the company that the order is sent to}
  order: {type: identifier, description: the order number, required: false}
  date: {type: date, description: the date of the order}
  items:
    type: list
    description: the goods ordered
    fields:
      name: text
      amount: money
  total: {type: money, description: the amount to pay}

# One example helps a small model more than any description. Copy each value from the text.
examples:
  - text: |
      Purchase order PO-7781
      To: Larkspur Garden Supplies Ltd
      Date: 14 March 2023
      Compost 13.00
      Twine 3.25
      Total 16.25
    fields:
      supplier: Larkspur Garden Supplies Ltd
      order: PO-7781
      date: 14 March 2023
      items:
        - {name: Compost, amount: 13.00}
        - {name: Twine, amount: 3.25}
      total: 16.25

# A document that fails a check needs review.
checks:
  - sum(items.amount) == total

# Show the model the most similar document that a person has approved or corrected.
# precedents: 1

# A field with a lower confidence needs review. `onrecord eval` finds the value for your documents.
# Until you set it, the extractor counts as unmeasured, and accepts only 0.99 or more.
# review_below: 0.9
