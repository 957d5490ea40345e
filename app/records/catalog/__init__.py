"""Operations on extractors, engines and API keys."""
