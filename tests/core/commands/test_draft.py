import errno
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mixfw.base.errors import InputError
from mixfw.base.wording import quoted
from mixfw.commands.draft import draft_spec
from mixfw.commands.draft.sections import comment, listed, selectors
from mixfw.spec.source import parse_yaml


@pytest.fixture
def drafted(tmp_path):
    def draft(frame, ready=True, **options):
        frame.to_csv(tmp_path / "t.csv", index=False)
        text = draft_spec(tmp_path / "t.csv", tmp_path, **options)
        assert ("Not ready" not in text) == ready, text
        spec = parse_yaml(text, "draft").content
        return spec["data"] | {"methods": spec["methods"], "text": " ".join(text.replace("#", "").split())}

    return draft


def wide(rows, columns, draw):
    return pd.DataFrame(draw(np.random.default_rng(0), (rows, columns))).add_prefix("g")


def test_the_draft_passes_check_and_overwrites_nothing(tmp_path, cohort, command):
    cohort.to_csv(tmp_path / "my cohort.csv", index=False)
    (tmp_path / "specs").mkdir()
    spec = tmp_path / "specs" / "spec.yaml"
    assert command("init", tmp_path / "my cohort.csv", "--out", spec).exit_code == 0
    assert command("check", spec).exit_code == 0
    spec.write_text("mine")
    again = command("init", tmp_path / "my cohort.csv", "--out", spec)
    assert (again.exit_code, spec.read_text()) == (2, "mine")
    assert "outcome: a\n" in command("init", tmp_path / "my cohort.csv", "--outcome", "a").output


def test_an_exposure_table(drafted, cohort):
    found = drafted(cohort.assign(SEQN=np.arange(120), zone=[1, 2, 3] * 40))
    assert (found["id"], found["outcome"], found["features"]) == ("SEQN", "y", ["a", "b", "c"])
    assert (found["covariates"], found["categorical"]) == (["age", "sex", "zone"], ["zone"])
    assert (found["transform"], found["methods"]) == ([{"use": "log"}], ["bkmr", "qgcomp", "single", "wqs"])


def test_the_long_format_of_mice_is_a_stack_of_imputations(drafted, cohort):
    tables = [cohort.assign(**{".imp": number, ".id": cohort.index + 1}) for number in range(4)]
    found = drafted(pd.concat([tables[0].assign(a=np.nan), *tables[1:]]))
    assert (found["imputations"], found["id"], found["features"]) == (".imp", ".id", ["a", "b", "c"])
    assert "cluster" not in found


def test_an_event_that_could_be_either_level_heads_the_draft_with_its_choices(drafted, cohort):
    found = drafted(cohort.assign(y=np.where(cohort["y"] > 1, "case", "control")), ready=False)
    assert "`events: {y: case}` or `events: {y: control}`" in found["text"]


def test_every_column_left_out_is_named_with_its_reason(drafted, cohort):
    frame = cohort.assign(flat=1, rare=cohort["a"][:20], typo=["n/a", *cohort["b"][1:]], psu=[1, 2] * 60)
    found = drafted(frame.assign(note=[f"seen {row % 50}" for row in range(120)]))
    assert found["features"] == ["a", "b", "c"]
    for said in ("only): flat", "rows): rare", "'n/a' among the numbers): typo", "levels): note", "`cluster`): psu"):
        assert said in found["text"]


def test_non_detects_and_missing_codes(drafted, cohort):
    frame = cohort.astype(object).assign(smq=[1, 2, 1, 2, 1, 2, 7, 9] * 15)
    frame.loc[:3, ["a", "b", "c", "age"]] = ["<0.05", "<LOD", -99, 999]
    frame.loc[:3, "smq"] = 1
    found = drafted(frame)
    assert found["missing"] == {"c": [-99], "age": [999], "smq": [7, 9]}
    assert found["transform"] == [
        {"use": "lod", "columns": ["a"]},
        {"use": "lod", "limit": cohort["b"][4:].min(), "columns": ["b"]},
        {"use": "log"},
    ]


def test_a_method_that_refuses_the_data_becomes_a_comment(drafted, cohort):
    found = drafted(cohort.assign(y=["low", "middle", "high"] * 40), outcomes=["y"])
    assert "qgcomp" in found["methods"]
    assert "bkmr" not in found["methods"]
    assert "- bkmr bkmr cannot fit the family multinomial" in found["text"]


def test_another_refusal_heads_the_draft(drafted, cohort):
    assert "are collinear" in drafted(cohort.assign(gender=cohort["sex"]), ready=False)["text"]


def test_a_nonmem_table(drafted, cohort):
    subjects = pd.DataFrame({"ID": range(120), "CL": cohort["a"], "ETA1": cohort["y"], "WT": cohort["age"]})
    visits = pd.concat([subjects.assign(SEX=[1, 2] * 60, TIME=time, ALT=cohort["b"] + time) for time in (0, 1)])
    found = drafted(visits)
    assert [found[key] for key in ("cluster", "outcome", "features")] == ["ID", "CL", ["WT", "SEX"]]
    assert (found["categorical"], found["methods"]) == (["SEX"], ["mlcov"])
    assert drafted(visits.drop(columns="CL"))["methods"] == [{"use": "mlcov", "log_outcome": False}]


def test_omics(drafted):
    counts = wide(40, 150, lambda rng, size: rng.negative_binomial(0.5, 0.02, size))
    found = drafted(counts.assign(sex=["F", "F", "M", "M"] * 10, treated=[0, 1] * 20))
    assert (found["outcome"], found["features"]) == ("treated", ["g0:g149"])
    assert (found["transform"], found["methods"]) == ([{"use": "log_cpm"}], ["backwash", "moderated_t"])


def test_omics_intensities_in_three_groups(drafted):
    intensities = wide(12, 150, lambda rng, size: rng.lognormal(9, 1, size))
    found = drafted(intensities.assign(batch=[1, 1, 2, 2] * 3, group=["drug", "vehicle", "both"] * 4))
    assert (found["outcome"], found["categorical"]) == ("group", {"group": "vehicle", "batch": None})
    assert found["transform"] == [{"use": "log", "base": 2}]


@pytest.mark.parametrize("layout", ["table", "rows", "columns"])
def test_genotypes(drafted, tmp_path, cohort, layout):
    lines = pd.DataFrame({"line": [f"L{row}" for row in range(120)], "height": cohort["y"]})
    calls = wide(120, 110, lambda rng, size: rng.integers(0, 3, size))
    if layout == "table":
        found, features = drafted(lines.join(calls)), ["g0:g109"]
    else:
        calls.index = lines["line"]
        (calls.T if layout == "columns" else calls).to_csv(tmp_path / "g.csv")
        found = drafted(lines, features=tmp_path / "g.csv")
        features = {"path": "g.csv"} | ({"transpose": True} if layout == "columns" else {})
    assert [found[key] for key in ("id", "outcome", "features", "methods")] == ["line", "height", features, ["vigor"]]


def test_the_sheet_that_was_read_is_stated(tmp_path, cohort):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        cohort[["a", "b"]].to_excel(book, sheet_name="old", index=False)
        cohort.to_excel(book, sheet_name="2024", index=False)
    assert 'sheet: "2024"' in draft_spec(tmp_path / "t.xlsx", tmp_path, outcomes=["y"])


def test_refusals(drafted, tmp_path, cohort):
    with pytest.raises(InputError, match=r"looks like an outcome\. Name the outcome with --outcome"):
        drafted(cohort[["sex", "age"]])
    with pytest.raises(InputError, match=r"with --features g\.bed"):
        draft_spec(tmp_path / "g.bed", tmp_path)
    (tmp_path / "g.csv").write_text("id,m\nL1,0\n")
    with pytest.raises(InputError, match=r"no column of t\.csv holds the ids of g\.csv"):
        drafted(cohort, features=tmp_path / "g.csv")


def test_odd_names_select_themselves(drafted, cohort):
    names = {"a": 'Pb: "µg/L" #1', "b": "*", "c": "1e5", "sex": "null"}
    found = drafted(cohort.rename(columns=names))
    assert (found["features"], found["covariates"]) == (list(names.values())[:3], ["age", "null"])


@given(st.lists(st.text(min_size=1) | st.sampled_from(["NO", "true", "a:b", "\n- \xa0", "\u2028"]), max_size=6))
def test_any_names_read_back(names):
    lines = [*comment(" ".join(names), 0), *listed("names: ", map(quoted, names))]
    assert parse_yaml("\n".join(lines), "draft").content == {"names": names}


def test_a_range_stands_only_where_it_has_one_meaning():
    assert selectors("abcdefgi", list("abcdefghi")) == ['"a:g"', "i"]
    assert selectors("abcdefg", [*"abcdefg", "a:g"]) == list("abcdefg")


def test_a_full_disk_leaves_no_part_of_a_draft(command, cohort, tmp_path, monkeypatch):
    def write(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    def opened(path, mode="r", *rest, plain=Path.open, **keys):
        file = plain(path, mode, *rest, **keys)
        if mode == "x":
            file.write = write
        return file

    cohort.to_csv(tmp_path / "d.csv", index=False)
    monkeypatch.setattr(Path, "open", opened)
    assert "Free some space" in command("init", tmp_path / "d.csv", "--out", tmp_path / "s.yaml").output
    assert not (tmp_path / "s.yaml").exists()


def test_a_trait_is_a_measurement_with_decimals_or_else_has_two_values(drafted, tmp_path):
    ids, rng = [f"L{row}" for row in range(60)], np.random.default_rng(0)
    calls = wide(60, 20, lambda rng, shape: rng.integers(0, 3, shape)).set_axis(ids).rename_axis("line")
    calls.to_csv(markers := tmp_path / "calls.csv")
    trial = pd.DataFrame({"line": ids, "block": np.arange(60) % 10, "height": rng.normal(size=60)})
    assert drafted(trial, features=markers)["outcome"] == "height"
    assert drafted(pd.DataFrame({"line": ids, "rust": ["no", "yes"] * 30}), features=markers)["outcome"] == "rust"


def test_a_matrix_of_genes_needs_its_samples(drafted):
    counts = wide(50, 6, lambda rng, shape: rng.poisson(20, shape)).rename(index="G{}".format).rename_axis("gene_id")
    with pytest.raises(InputError, match="Name the table of samples"):
        drafted(counts.reset_index())
