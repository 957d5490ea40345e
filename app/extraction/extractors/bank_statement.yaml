name: bank_statement
description: A bank's statement of an account, with its balances and transactions.
instructions: Extract fields from the bank statement.

fields:
  account_holder:
    type: text
    description: the person or company whose account it is
    max_length: 120
    search: [account name, kontoinhaber, titulaire]
    near: start
  iban:
    type: iban
    description: the IBAN of the account
    required: false
    near: start
  account_number:
    type: identifier
    description: the account number, where it is printed apart from the IBAN
    required: false
    label: true
    labels: [account, konto, kontonummer, compte, rekening, conto, cuenta]
    exclude: [iban, sort code, routing, blz]
    near: start
  period_start:
    type: date
    description: the first day that the statement covers
    required: false
    near: start
  period_end:
    type: date
    description: the last day that the statement covers
    required: false
    near: start
  opening_balance:
    type: money
    description: the balance before the first transaction
    labels:
      [opening, beginning, starting, previous balance, brought forward, alter kontostand,
       anfangssaldo, ancien solde, solde précédent, beginsaldo, saldo iniziale, saldo anterior]
    near: start
  closing_balance:
    type: money
    description: the balance after the last transaction
    labels:
      [closing, ending, new balance, carried forward, neuer kontostand, endsaldo, nouveau solde,
       eindsaldo, saldo finale, saldo final]
    near: end
  currency:
    type: currency
    description: the currency of the account
    required: false
  transactions:
    type: list
    description: the payments into and out of the account
    required: false
    fields:
      date: {type: date, required: false}
      description: {type: text, description: who was paid or who paid}
      paid_out: {type: money, required: false, description: a debit or withdrawal}
      paid_in: {type: money, required: false, description: a credit or deposit}
      balance: {type: money, required: false, description: the balance after the transaction}

# A payment out may be printed with a minus sign, and the newest transaction may come first.
checks:
  - >-
    opening_balance + sum(row.paid_in - abs(row.paid_out or 0) for row in transactions or [])
    == closing_balance
  - >-
    all(row.balance == previous(row.balance, opening_balance) + row.paid_in - abs(row.paid_out or 0)
    for row in transactions)
    or all(row.balance == previous(row.balance) - previous((row.paid_in or 0) - abs(row.paid_out or 0))
    for row in transactions)
  - period_start <= period_end

template: "{{ document }}"

# Every example is invented.
examples:
  - text: |
      Avon Mutual Bank
      Account name: Fenwick Nurseries
      IBAN GB33 BUKB 2020 1555 5555 55
      Statement from 1 March 2023 to 31 March 2023
      Opening balance £100.00
      Date	Description	Paid out	Paid in	Balance
      14/03/2023	Electricity	30.00		70.00
      15/03/2023	Customer payment		55.00	125.00
      Closing balance £125.00
    fields:
      account_holder: Fenwick Nurseries
      iban: GB33 BUKB 2020 1555 5555 55
      period_start: 1 March 2023
      period_end: 31 March 2023
      opening_balance: Opening balance £100.00
      closing_balance: Closing balance £125.00
      currency: £
      transactions:
        - {date: 14/03/2023, description: Electricity, paid_out: 30.00, balance: 70.00}
        - {date: 15/03/2023, description: Customer payment, paid_in: 55.00, balance: 125.00}
  - text: |
      Weserland Bank
      Kontoauszug für Tischlerei Brandhof
      Kontonummer 4038812
      Alter Kontostand 1.480,00 EUR
      Datum	Verwendungszweck	Soll	Haben
      19.09.2022	Rechnung 2207 Kessler		620,00
      23.09.2022	Miete Werkstatt	850,00
      Neuer Kontostand 1.250,00 EUR
    fields:
      account_holder: Tischlerei Brandhof
      account_number: "4038812"
      opening_balance: Alter Kontostand 1.480,00
      closing_balance: Neuer Kontostand 1.250,00
      currency: EUR
      transactions:
        - {date: 19.09.2022, description: Rechnung 2207 Kessler, paid_in: "620,00"}
        - {date: 23.09.2022, description: Miete Werkstatt, paid_out: "850,00"}
