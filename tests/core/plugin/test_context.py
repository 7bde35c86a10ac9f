import os

from mixfw.engine.workers import LocalWorkers
from mixfw.plugin.context import Context


def run_nested(executor):
    def draw(item, ctx):
        ctx.warn(f"item {item % 2}")
        return os.getpid(), ctx.map("inner", lambda _, inner: inner.rng().random(), range(2))

    ctx = Context(5, ("method",), executor)
    pids, numbers = zip(*ctx.map("outer", draw, range(6)), strict=True)
    return set(pids), numbers, ctx.warnings


def test_workers_give_the_same_numbers_and_warnings_as_inline():
    with LocalWorkers(1) as one, LocalWorkers(2, patience=0) as two:
        (here, *inline), (there, *parallel) = run_nested(one), run_nested(two)
    assert here == {os.getpid()}
    assert os.getpid() not in there
    assert inline == parallel
    assert len({number for pair in inline[0] for number in pair}) == 12
    assert inline[1] == ["item 0", "item 1"]


def test_small_work_starts_no_worker():
    with LocalWorkers(2, patience=1000) as workers:
        assert run_nested(workers)[0] == {os.getpid()}


def test_progress_counts_the_tasks():
    seen = []
    Context(0, progress=lambda *step: seen.append(step)).map("work", lambda item, _: item, "ab")
    assert seen == [("work", 0, 2), ("work", 1, 2), ("work", 2, 2)]
