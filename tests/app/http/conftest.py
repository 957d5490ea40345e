from tests.app.api.conftest import client  # noqa: F401
