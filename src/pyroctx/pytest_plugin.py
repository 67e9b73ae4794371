"""The target of the pytest11 entry point, and of `-p`. The code is in integrations/pytest.py."""

from pyroctx.integrations.pytest import pytest_addoption, pytest_configure

__all__ = ["pytest_addoption", "pytest_configure"]
