import errno
from contextlib import suppress
from itertools import count
from pathlib import Path

import pytest

import mixfw
from mixfw.engine import cache
from mixfw.report import swapping
from mixfw.report.folder import check_folder


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.parent.name != cache.FOLDER)
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


@pytest.mark.slow
def test_a_rerun_removes_its_stale_files_and_keeps_the_users(write_spec, tmp_path):
    out = tmp_path / "out"
    mixfw.run(write_spec("[{use: qgcomp, name: old}]"), out=out)
    for name in ("notes.txt", "tables/qgcomp_feature.csv", "figures/mine.png"):
        (out / name).write_text("mine")
    mixfw.run(write_spec(), out=out)
    files = contents(out)
    assert [files[name] for name in ("notes.txt", "tables/qgcomp_feature.csv", "figures/mine.png")] == [b"mine"] * 3
    assert b"effect" in files["tables/qgcomp_feature-2.csv"]
    assert not [name for name in files if "old" in name]


def test_someone_elses_report_is_not_replaced(write_spec, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(mixfw.InputError, match="not written there by mixfw"):
        mixfw.run(write_spec(), out=tmp_path)
    assert (tmp_path / "report.html").read_text() == "mine"


def test_a_file_in_place_of_the_folder_is_refused(write_spec, tmp_path):
    with pytest.raises(mixfw.InputError, match="not a writable folder"):
        mixfw.run(write_spec(), out=tmp_path / "cohort.csv" / "out")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "after", "error", "message"),
    [
        ("write_bytes", 3, OSError(errno.ENOSPC, "No space left on device"), "Free some space"),
        ("replace", 4, PermissionError(errno.EACCES, "Permission denied"), "such as Excel"),
        ("replace", -2, KeyboardInterrupt(), ""),
    ],
)
def test_a_write_that_fails_leaves_the_earlier_run_whole(
    write_spec, tmp_path, monkeypatch, method, after, error, message
):
    out = tmp_path / "out"
    mixfw.run(write_spec("[single]"), out=out)
    before, calls, original = contents(out), count(), getattr(Path, method)
    failing_call = after if after > 0 else len(before) - after

    def failing(path, *arguments):
        if ".mixfw-cache" not in path.parts and next(calls) == failing_call:
            raise error
        return original(path, *arguments)

    spec = write_spec("[{use: single, name: other}]")
    monkeypatch.setattr(Path, method, failing)
    with pytest.raises(mixfw.InputError if message else KeyboardInterrupt, match=message or None):
        mixfw.run(spec, out=out)
    assert contents(out) == before


@pytest.mark.parametrize("moves", range(7))
def test_the_next_run_undoes_the_swap_of_one_that_was_killed(tmp_path, monkeypatch, moves):
    old, calls, move = {"a.txt": b"old", "tables/b.csv": b"old"}, count(), swapping._move
    swapping.replace_files(tmp_path, old, (), ())
    before = contents(tmp_path)

    def move_until_killed(*what):
        if next(calls) >= moves:
            raise KeyboardInterrupt
        move(*what)

    with monkeypatch.context() as killed, suppress(KeyboardInterrupt):
        killed.setattr(swapping, "_undo_and_remove", lambda _: None)
        killed.setattr(swapping, "_move", move_until_killed)
        swapping.replace_files(tmp_path, {"a.txt": b"new", "c.txt": b"new"}, old, old)
    assert len({(tmp_path / name).read_bytes() for name in (*old, "c.txt") if (tmp_path / name).exists()}) <= 1
    check_folder(tmp_path)
    assert not list(tmp_path.glob(".writing-*"))
    assert (contents(tmp_path) == before) == (moves < 6)


@pytest.mark.slow
def test_names_that_a_file_system_would_confuse_get_files_of_their_own(write_spec, tmp_path):
    mixfw.run(write_spec(r"[{use: qgcomp, name: '..\A'}, {use: qgcomp, name: '..:a'}]"), out=tmp_path / "out")
    assert {"_A.csv", "_a-2.csv"} <= {path.name for path in (tmp_path / "out/tables").iterdir()}


def test_a_run_does_not_replace_its_own_data(write_spec, cohort, tmp_path):
    out, table = tmp_path / "out", tmp_path / "out/tables/flow.csv"
    mixfw.run(write_spec("[]"), out=out)
    cohort.to_csv(table, index=False)
    with pytest.raises(mixfw.InputError, match="which this run would replace"):
        mixfw.run({"data": {"path": table, "outcome": "y", "features": "a:c"}, "methods": []}, out=out)
    assert table.exists()


def test_a_cache_that_cannot_be_touched_is_only_a_miss(write_spec, tmp_path):
    (tmp_path / ".mixfw-cache").touch()
    assert mixfw.run(write_spec(), out=tmp_path)["qgcomp/psi"] == mixfw.load(tmp_path)["qgcomp/psi"]
