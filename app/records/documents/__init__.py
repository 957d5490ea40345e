"""Operations on one document, from upload to erasure.

Its path: `read_submission`, `ingest`, `extract` (which ends in `conclude`), then `review`.
`app.audit.explain` reads back what these steps stored.
"""
