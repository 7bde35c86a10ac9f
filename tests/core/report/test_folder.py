import pytest

import mixfw
from mixfw.engine import cache, store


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
def test_an_interrupted_write_leaves_the_earlier_run_whole(write_spec, tmp_path, monkeypatch):
    def interrupted(_, path):
        path.write_bytes(b"half")
        raise KeyboardInterrupt

    mixfw.run(write_spec(), out=tmp_path / "out")
    before = contents(tmp_path / "out")
    monkeypatch.setattr(store, "save", interrupted)
    with pytest.raises(KeyboardInterrupt):
        mixfw.run(write_spec("[{use: qgcomp, q: 3}]"), out=tmp_path / "out")
    assert contents(tmp_path / "out") == before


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


def test_a_file_in_place_of_the_kept_fits_is_refused(write_spec, tmp_path):
    (tmp_path / ".mixfw-cache").touch()
    with pytest.raises(mixfw.InputError, match="is not a writable folder"):
        mixfw.run(write_spec(), out=tmp_path)
