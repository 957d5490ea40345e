name: nda
description: A non-disclosure or confidentiality agreement.
instructions: Extract fields from the agreement.
review_below: 0.9

fields:
  effective_date:
    type: date
    description: the date on which this agreement was made or takes effect
    required: false
    search: [effective as of, entered into, made as of, dated, /s/, witness whereof]
    near: start
  jurisdiction:
    type: text
    description: the state or country whose law governs this agreement
    max_length: 40
    search: [governed by, governing law, construed, interpreted, laws of, conflict of laws]
  party:
    type: list
    of: text
    description: the full names of the companies and people who make this agreement
    looks_like: name
    max_length: 80
    max_items: 6
    search: [by and between]
    near: start
  term:
    type: duration
    description: how long this whole agreement lasts (not a ban on competing or soliciting)
    required: false
    search:
      - agreement shall terminate
      - agreement will terminate
      - obligations
      - terminate
      - expire
      - remain in effect
      - continue in effect
      - continue until
      - earlier of
      - date hereof
      - date of this agreement
      - effective date
    exclude: [thereafter, employment, termination, separation, notice, consider]

retrieval: {whole_tokens: 400, passage_tokens: 280}

# A small model keeps to the question better when it comes after the text.
template: |
  {{ document }}

  Give {{ fields | map(attribute="description") | join("; ") }}.

# Every example is invented.
examples:
  - text: |
      MUTUAL NON-DISCLOSURE AGREEMENT
      This Agreement is made as of March 9, 2016 by and between Quillon Robotics, Inc., a Nevada corporation (“Quillon”), and Brightwater Capital Partners, L.P., with offices at 40 Dock Street (“Recipient”).

      Recipient shall hold all Confidential Information in confidence and use it for the Purpose alone. Its obligations under this Agreement shall terminate three (3) years after the date hereof, except as to trade secrets.

      This Agreement shall be governed by and construed under the laws of the State of Ohio, without regard to its conflict of laws rules. The federal courts in Cleveland shall hear any dispute that arises from it.
    fields:
      effective_date: March 9, 2016
      jurisdiction: Ohio
      party: ["Quillon Robotics, Inc.", "Brightwater Capital Partners, L.P."]
      term: three (3) years
  - text: |
      Exhibit 10.4
      EMPLOYEE CONFIDENTIALITY AGREEMENT
      This Agreement is entered into on ________, 20__ between TAMARACK FOODS CORPORATION (the “Company”) and ____________ (“Employee”), under the Company’s Stock Plan dated June 1, 2003.

      During employment and for a period of two (2) years after the termination of employment, Employee shall not compete with the Company or solicit its customers. These obligations are reasonable and necessary.

      Employee consents to the courts of Suffolk County. The validity of this Agreement is to be interpreted under the laws of the Commonwealth of Massachusetts applicable to contracts made and performed there.
    fields:
      jurisdiction: Massachusetts
      party: [TAMARACK FOODS CORPORATION]
  - text: |
      October 22, 2012
      Halden Ridge Holdings LLC
      7 Mercer Plaza
      Attention: General Counsel
      Ladies and Gentlemen:
      You have asked for information about Ostrava Medical Systems, Inc. (together with its subsidiaries, the “Company”).

      For one year you will not hire any officer of the Company. This letter agreement will expire on the earlier of (i) the second anniversary of the date hereof and (ii) the closing of a Transaction between us.

      No failure or delay in exercising any right is a waiver of it. This letter agreement is governed by New York law, and each party submits to the courts located in the Borough of Manhattan for any action under it.
    fields:
      effective_date: October 22, 2012
      jurisdiction: New York
      party: [Halden Ridge Holdings LLC, "Ostrava Medical Systems, Inc."]
      term: second anniversary
  - text: |
      NON-COMPETITION AND NON-DISCLOSURE AGREEMENT
      In consideration of my employment, which began on May 3, 2004, I, Marta K. Ellery (“Executive”), agree with Pinewell Bancorp and its affiliates (“Pinewell”) as follows, effective as of the 5th day of January, 2009.

      Executive has 21 days from the date of this Agreement to consider it. For twelve (12) months following the end of Executive’s employment, Executive will not work for a competitor or recruit any employee.

      Governing Law. The laws of the State of Texas, other than its choice of law provisions, shall govern this Agreement. If any provision is held invalid, the remaining provisions shall stay in force and be enforced.
    fields:
      effective_date: 5th day of January, 2009
      jurisdiction: Texas
      party: [Marta K. Ellery, Pinewell Bancorp]
