"""The checks that every method should pass, for its author to run with pytest.

```python
@pytest.mark.parametrize("check", mixfw.testing.checks("mine"), ids=str)
def test_conforms(check):
    check()
```
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd

from mixfw.numerics.threads import one_blas_thread
from mixfw.testing import capabilities, conduct
from mixfw.testing.rates import check_error_rate, error_rates
from mixfw.testing.trial import Trial, example_table

__all__ = ["Check", "check_error_rate", "checks", "error_rates", "example_table"]


@dataclass(frozen=True)
class Check:
    """Call it. It raises `AssertionError` with what is wrong."""

    name: str
    test: Callable[[], None]

    def __call__(self) -> None:
        with one_blas_thread():
            self.test()

    def __str__(self) -> str:
        return self.name


def checks(entry: str | Mapping[str, Any], table: pd.DataFrame | None = None, **data: Any) -> list[Check]:
    """The checks that apply to an installed method, stated as in a spec. Options that make it quick are welcome.

    `table` replaces `example_table()`, and has its columns at least. `data` adds keys to the spec's `data`.
    """
    trial = Trial(entry, example_table() if table is None else table, data)
    tests = {test.__name__: partial(test, trial) for test in conduct.CHECKS} | capabilities.checks_for(trial)
    return [Check(f"{trial.method.use}-{name}", test) for name, test in tests.items()]
