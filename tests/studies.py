"""Small studies, and runs that keep their work but draw no report."""

from mixfw.commands.run import plan_work
from mixfw.engine.cache import Cache
from mixfw.engine.workers import LocalWorkers
from mixfw.spec.source import open_spec
from mixfw.study.running import run_study


def spec_of(methods, grid=None, replicates=3, simulate=None, data=None):
    simulator = {"use": "normal", "rows": 60, "columns": 3, "signal": "z1"} | (simulate or {})
    return {
        "data": {"simulate": simulator, "outcome": "y", "features": "z*"} | (data or {}),
        "study": {"replicates": replicates, "grid": grid or {}},
        "methods": methods,
    }


def numbers(tree):
    return tree["replicates"].to_dataset().drop_vars("seconds")


def studied(spec, out=None, workers=None, progress=lambda *_: None):
    """The tree, and what the terminal was told."""
    told = []
    with workers or LocalWorkers(1) as own:
        return run_study(plan_work(open_spec(spec)), own, Cache(out), progress, told.append), told
