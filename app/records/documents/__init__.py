"""Operations on one document, from upload to erasure."""
