import pytest

from mixfw.testing import checks


@pytest.mark.parametrize("check", checks("partial") + checks({"use": "partial", "ranks": True}), ids=str)
def test_conforms(check):
    check()
