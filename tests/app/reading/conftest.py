import pytest

from app.reading import ocr


@pytest.fixture
def without_ocr(monkeypatch):
    """The default install, for readers that run in this process."""
    monkeypatch.setattr(ocr, "is_installed", lambda: False)


@pytest.fixture
def with_ocr():
    if not ocr.is_installed():
        pytest.skip("install the ocr extra")
