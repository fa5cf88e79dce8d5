import pytest
from matplotlib.figure import Figure


@pytest.fixture
def undrawn(monkeypatch):
    """For tests that query a stored run: rendering its figures would take most of their time."""
    monkeypatch.setattr(Figure, "savefig", lambda *_, **__: None)
