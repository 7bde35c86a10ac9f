"""Each kind of file or spec that has two readings gives the right one, or a refusal whose remedy gives it."""

import re

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
import yaml
from bed_reader import to_bed
from hypothesis import given
from hypothesis import strategies as st

import mixfw
from mixfw import InputError
from mixfw.commands.draft import draft_spec
from mixfw.data.readers import read_table
from mixfw.data.readers.frame import read_frame
from mixfw.data.readers.summaries import summary_rows
from mixfw.plan import make_plan
from mixfw.plugin import Expression
from mixfw.spec.registry import installed
from mixfw.spec.source import open_spec


def problem_of(plan):
    return plan.outcomes[0].prepared[0].problem


def remedy(refusal, key):
    """The first line for this key that the message offers."""
    return yaml.safe_load(re.search(rf"`({key}: [^`]+)`", str(refusal.value))[1])


@pytest.fixture
def from_text(planned, tmp_path):
    def plan(text, encoding="utf-8", **data):
        (tmp_path / "cohort.csv").write_bytes(text.encode(encoding))
        return planned(data, {})

    return plan


@pytest.mark.parametrize("values", [("DECEASED", "LIVING"), (1, 2), ("case", "control"), ("Y", "N")])
def test_an_event_that_could_be_either_value_must_be_named(planned, cohort, values):
    ill = cohort["y"] > 1
    with pytest.raises(InputError, match="does not show which is the event"):
        planned({}, {"cohort.csv": cohort.assign(y=np.where(ill, *values))})
    for data in ({"events": {"y": values[0]}}, {"categorical": {"y": values[1]}}):
        plan = planned(data, {})
        assert problem_of(plan).outcome.values.tolist() == ill.tolist()
        assert plan.record.analyses[0].event_text() == f"y = {values[0]}"


@pytest.mark.parametrize("values", [(1, 0), ("yes", "no"), ("TRUE", "FALSE"), (True, False)])
def test_an_unmistakable_event_needs_no_name_unless_its_column_is_named_for_censoring(planned, cohort, values):
    ill = cohort["y"] > 1
    files = {"cohort.csv": cohort.assign(y=np.where(ill, *values), OS_CNSR=np.where(ill, *values))}
    assert problem_of(planned({}, files)).outcome.values.tolist() == ill.tolist()
    survival = {"outcome": {"time": "age", "event": "OS_CNSR"}}
    with pytest.raises(InputError, match="named for censoring"):
        planned(survival, {})
    assert (
        problem_of(planned(survival | {"events": {"OS_CNSR": values[1]}}, {})).event.values.tolist() == (~ill).tolist()
    )


def test_competing_events_are_censored_and_variants_and_the_methods_text_say_which_count(cohort):
    frame = cohort.assign(status=np.resize(["alive", "heart", "cancer"], 120))
    data = {"outcome": {"time": "age", "event": "status"}, "events": {"status": "heart"}, "features": "a"}
    spec = {"data": data, "methods": ["single"], "variants": {"any": {"events": {"status": ["cancer", "heart"]}}}}
    tree = mixfw.run(spec, frame)
    for path, is_event in (("", frame["status"] == "heart"), ("variants/any/", frame["status"] != "alive")):
        plain = mixfw.fit("single", frame.assign(status=1 * is_event), outcome=data["outcome"], features="a")
        assert tree[f"{path}single/effect"].item() == plain["effect"].item()
    assert "status = heart as the event" in tree.attrs["methods_text"]
    assert "with the event status = cancer or heart" in tree.attrs["methods_text"]
    with pytest.raises(InputError, match="status is never 'hart'"):
        mixfw.run(spec | {"data": data | {"events": {"status": "hart"}}}, frame)
    with pytest.raises(InputError, match="sex is neither an outcome"):
        mixfw.run(spec | {"data": data | {"events": {"status": "heart", "sex": "M"}}}, frame)


def test_a_few_whole_values_are_no_measurement_until_the_spec_says_so(planned, cohort):
    with pytest.raises(InputError, match=r"y holds only 1, 2, 3, .* State `family`"):
        planned({}, {"cohort.csv": cohort.assign(y=np.resize([1, 2, 3], 120))})
    assert problem_of(planned({"family": "gaussian"}, {})).outcome.values[:3].tolist() == [1, 2, 3]


@pytest.mark.parametrize(("column", "code"), [("a", 999), ("a", -9), ("y", -999), ("age", 999), ("b", 5.397605e-79)])
@pytest.mark.parametrize("data", [{"covariates": "age"}, {"derive": {"k": "age / 10"}, "covariates": "k"}])
def test_a_code_for_a_gap_is_refused_until_missing_settles_it(planned, cohort, column, code, data):
    cohort.loc[:2, column] = code
    with pytest.raises(InputError, match=f"{column} holds {code}") as refusal:
        planned(data, {"cohort.csv": cohort})
    assert problem_of(planned(data | remedy(refusal, "missing"), {})).n_rows == 117
    assert problem_of(planned(data | {"missing": {column: []}}, {})).n_rows == 120


def test_a_code_in_a_row_that_is_left_out_does_no_harm(planned, cohort):
    cohort.loc[:2, "a"] = 999
    assert problem_of(planned({"where": "a < 900"}, {"cohort.csv": cohort})).n_rows == 117


def test_a_wide_matrix_is_refused_for_a_code_but_not_for_counts_that_equal_one(planned, cohort):
    rng, people = np.random.default_rng(0), cohort.assign(id=[f"p{row}" for row in range(120)])
    data = {"id": "id", "features": {"path": "m.csv"}}
    counts = pd.DataFrame(rng.negative_binomial(0.3, 0.3 / rng.lognormal(2, 1.5, 400).clip(0.4), (120, 400)))
    counts.iloc[:, 0] = [99, *[1, 2, 10] * 39, 3, 4]
    files = {"cohort.csv": people, "m.csv": people[["id"]].join(counts.add_prefix("g"))}
    assert problem_of(planned(data, files)).n_rows == 120
    files["m.csv"].iloc[:4, 1:30] = -999
    with pytest.raises(InputError, match=r"holds -999 in m\.csv") as refusal:
        planned(data, files)
    assert problem_of(planned(data | remedy(refusal, "missing"), {})).n_rows == 116


@pytest.mark.parametrize("heading", [None, "Unnamed: 0"])
def test_old_row_numbers_are_never_joined_on(planned, cohort, tmp_path, heading):
    people = cohort.assign(id=np.arange(120))
    labs = people[["id", "a"]].rename(columns={"id": "subject"}).set_axis(np.random.default_rng(0).permutation(120))
    labs.to_csv(tmp_path / "labs.csv", index_label=heading)
    with pytest.raises(InputError, match="may be mere row numbers"):
        planned({"id": "id", "features": {"path": "labs.csv"}}, {"cohort.csv": people[["id", "y"]]})
    plan = planned({"id": "id", "features": {"path": "labs.csv", "id": "subject"}}, {})
    assert problem_of(plan).feature_matrix[:, 0].tolist() == cohort["a"].tolist()
    plan = planned({"id": "id", "features": {"path": "labs.csv", "id": "row names"}}, {})
    assert problem_of(plan).feature_matrix[:, 1].tolist() == labs["a"].sort_index().tolist()


def test_plink_is_joined_on_individuals_and_never_on_families(planned, cohort, tmp_path):
    rng, ids = np.random.default_rng(0), np.arange(1, 121)
    to_bed(tmp_path / "g.bed", rng.integers(0, 3, (120, 3)).astype(float), {"iid": ids.astype(str)})
    files = {"cohort.csv": pd.DataFrame({"FID": rng.permutation(ids), "IID": ids, "y": cohort["y"]})}
    with pytest.raises(InputError, match="State `id: IID`"):
        planned({"id": "FID", "features": {"path": "g.bed"}}, files)
    draft = yaml.safe_load(draft_spec(tmp_path / "cohort.csv", tmp_path, features=tmp_path / "g.bed"))["data"]
    assert (draft["id"], draft["outcome"], draft["covariates"]) == ("IID", "y", [])


def test_a_glob_ignores_letter_case_and_check_lists_its_files(planned, cohort, command, tmp_path):
    files = {"W_a.CSV": cohort[:40], "w_b.csv": cohort[40:80], "w_c.csv": cohort[80:]}
    assert problem_of(planned({"path": "w_[a-b].csv"}, files)).n_rows == 80
    assert "W_a.CSV, w_b.csv" in command("check", tmp_path / "spec.yaml").output


@pytest.mark.parametrize("codes", [["1.1", "1.10", "1.2"], ["042", "42", "70"]])
def test_codes_that_only_their_spelling_tells_apart_stay_apart(planned, cohort, codes):
    data, files = {"covariates": "k", "categorical": "k"}, {"cohort.csv": cohort.assign(k=np.resize(codes, 120))}
    assert planned(data, files).record.analyses[0].levels == {"k": codes}
    assert planned(data | {"categorical": {"k": codes[1]}}, {}).record.analyses[0].levels["k"][0] == codes[1]
    for leaving_out in ({"missing": {"k": codes[1]}}, {"where": f"k != '{codes[1]}'"}):
        assert problem_of(planned(data | leaving_out, {})).n_rows == 80


def test_a_name_that_looks_like_a_number_keeps_its_spelling(write_spec, cohort):
    spec = write_spec(
        "[]", features="[250.10, 1e3]", frame=cohort.rename(columns={"a": "250.1", "b": "250.10", "c": "1e3"})
    )
    assert (
        problem_of(make_plan(open_spec(spec), installed())).feature_matrix.T.tolist()
        == cohort[["b", "c"]].T.values.tolist()
    )


@given(st.lists(st.integers(-999_999, 999_999), min_size=1, max_size=5), st.integers(0, 6))
def test_single_precision_gives_back_the_decimals_that_were_typed(digits, decimals):
    typed = [float(f"{number}e-{decimals}") for number in digits]
    assert read_frame(pd.DataFrame({"x": np.float32(typed)})).cells("x").numbers.tolist() == typed


def test_levels_keep_a_typed_files_order_unless_the_spec_lists_them(planned, cohort, tmp_path):
    order = ["low", "middle", "high"]
    cohort.assign(k=pd.Categorical(np.resize(order[::-1], 120), order)).to_parquet(tmp_path / "t.parquet")
    data = {"path": "t.parquet", "covariates": "k"}
    for stated, levels in (([], order), ({"k": "high"}, ["high", "low", "middle"]), ({"k": order[::-1]}, order[::-1])):
        assert planned(data | {"categorical": stated}, {}).record.analyses[0].levels == {"k": levels}
    with pytest.raises(InputError, match="but not 'high'"):
        planned(data | {"categorical": {"k": order[:2]}}, {})


def test_listed_answers_are_text_and_inf_among_words_is_a_level(planned, cohort):
    frame = cohort.assign(q=np.resize(["1,2", "2,4", "1,3"], 120), side=np.resize(["Inf", "Sup"], 120)).round()
    levels = planned({"covariates": ["q", "side"]}, {"cohort.csv": frame}).record.analyses[0].levels
    assert levels == {"q": ["1,2", "1,3", "2,4"], "side": ["Inf", "Sup"]}


def test_a_range_beside_its_own_ends_is_taken_for_a_product(planned, cohort):
    with pytest.raises(InputError, match=r"sex:age stands beside its own ends.*sex \* age"):
        planned({"covariates": ["age", "sex", "sex:age"]}, {"cohort.csv": cohort})


@pytest.mark.parametrize("statistics", [["sum", "mean"], ["mean"], ["min", "max", "mean"], ["median", "std"]])
@pytest.mark.parametrize("on_top", [False, True])
def test_summary_rows_are_known_by_their_numbers(planned, cohort, statistics, on_top):
    summary = cohort.drop(columns="sex").agg(statistics).round(3)
    with pytest.raises(InputError, match="of other rows") as refusal:
        planned({}, {"cohort.csv": pd.concat([summary, cohort] if on_top else [cohort, summary])})
    plan = planned({"path": {"path": "cohort.csv", **remedy(refusal, "rows")}}, {})
    assert problem_of(plan).outcome.values.tolist() == cohort["y"].tolist()


def test_subtotals_and_a_total_that_was_sorted_in_are_refused_unless_where_leaves_them_out(planned, cohort):
    def total(rows):
        return rows.drop(columns="sex").agg(["sum"]).round(2).assign(sex="Summe")

    groups = [part for start in (0, 40, 80) for part in (cohort[start : start + 40], total(cohort[start : start + 40]))]
    for parts, row in ((groups, 42), ([cohort[:70], total(cohort), cohort[70:]], 72)):
        with pytest.raises(InputError, match=f"row {row} of cohort.csv holds the sums"):
            planned({}, {"cohort.csv": pd.concat(parts)})
        assert problem_of(planned({"where": "sex != 'Summe'"}, {})).n_rows == 120


@given(st.integers(0, 10**6), st.sampled_from([8, 30, 200]), st.integers(2, 8), st.integers(0, 2))
def test_no_participant_is_taken_for_a_summary(seed, rows, columns, decimals):
    rng = np.random.default_rng(seed)
    values = np.exp(rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 1))).clip(0.3).round(decimals)
    assert summary_rows(read_frame(pd.DataFrame(values.repeat(rng.choice([1, 4]), axis=0)))) == {}


@pytest.mark.parametrize(
    "change",
    [
        lambda lines: ['# exported by "lab, v2', "# a, b, c, d, e, f", *lines[:9], "# checked, twice", *lines[9:]],
        lambda lines: [*lines, "Note: metals in ug/L, age in years", "Source: the lab, 2017"],
        lambda lines: [*lines, "Note: lead, cadmium, mercury, arsenic, zinc, and selenium"],
        lambda lines: ["Metals,Metals,Metals,Covariates,Covariates,Outcome", *lines],
        lambda lines: ["Lead,Cadmium,Mercury,Age,Sex,Score at five", *lines],
        lambda lines: [lines[0], "First wave,,,,,", *lines[1:50], "Second", *lines[50:]],
    ],
)
def test_words_around_and_among_the_data_are_skipped_with_a_warning(from_text, cohort, change):
    plan = from_text("\n".join(change(cohort.to_csv(index=False).splitlines())))
    assert problem_of(plan).feature_matrix.tolist() == cohort[["a", "b", "c"]].values.tolist()
    assert "skipped as titles or footnotes" in plan.record.warnings[0]


def test_a_row_that_may_be_commented_out_is_refused(from_text, cohort):
    with pytest.raises(InputError, match=r"row 3 of cohort\.csv begins with #"):
        from_text(cohort.rename("p{}".format).to_csv(index_label="id").replace("\np1,", "\n#p1,"))


def test_every_guess_about_a_text_file_can_be_overruled(from_text):
    text = "x:y\nsměs:y\nmg:mg\n" + "".join(f"{n}.412:{n * n},5\n" for n in range(1, 9)) + "9:9\n"
    path = {"path": "cohort.csv", "header": 2, "rows": [4, 11], "separator": ":", "decimal": ",", "encoding": "cp1250"}
    problem = problem_of(from_text(text, "cp1250", path=path, features="směs"))
    assert problem.feature_matrix[:, 0].tolist() == [1000 * n + 412 for n in range(1, 9)]
    assert problem.outcome.values.tolist() == [n * n + 0.5 for n in range(1, 9)]


def test_thousands_are_read_where_a_cell_proves_them_and_else_asked_about(from_text):
    def text(cells):
        return "y\ta\n" + "".join(f"{row}\t{cell}\n" for row, cell in enumerate(cells))

    assert problem_of(from_text(text(["1,029,677", "2,000", "15"]), features="a")).feature_matrix.sum() == 1_031_692
    with pytest.raises(InputError, match=r"3\.412 in the column a has a decimal mark or a thousands"):
        from_text(text(["3.412", "812", "1.200"]), features="a")


def test_merged_cells_are_filled_but_a_merged_title_is_no_header(tmp_path):
    book = openpyxl.Workbook()
    for row in [["The cohort"], ["site", "x", "y"], ["north", 1, 2], [None, 3, 4], ["south", 5, 6], [None, 7, 9]]:
        book.active.append(row)
    for cells in ("A1:C1", "A3:A4", "A5:A6"):
        book.active.merge_cells(cells)
    book.save(tmp_path / "t.xlsx")
    assert read_table(tmp_path / "t.xlsx").values("site").tolist() == ["north", "north", "south", "south"]


def test_nonmem_tables_of_the_same_subjects_are_not_stacked(planned, cohort, tmp_path):
    tables = [
        "TABLE NO.  1\n" + cohort[["a", "y"]].assign(ID=range(120), y=cohort["y"] + step).to_csv(sep=" ", index=False)
        for step in (0, 1)
    ]
    for name, text in {"both": "".join(tables), "patab1": tables[0], "patab2": tables[1]}.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match="2 tables of the same subjects") as refusal:
        planned({"path": "both", "features": "a"}, {})
    plan = planned({"path": {"path": "both", **remedy(refusal, "rows")}, "features": "a"}, {})
    assert problem_of(plan).outcome.values.tolist() == (cohort["y"] + 1).tolist()
    with pytest.raises(InputError, match="patab1 and patab2 hold some of the same subjects"):
        planned({"path": "patab?", "features": "a"}, {})


@pytest.mark.parametrize(
    ("write", "name", "shown_as", "first"),
    [
        (pyreadstat.write_dta, "t.dta", "%tdDD/NN/CCYY", 3653),
        (pyreadstat.write_dta, "t.dta", "%tcCCYY-NN-DD_HH:MM", 3653 * 86_400_000),
        (pyreadstat.write_xport, "t.xpt", "E8601DA10.", 3653),
        (pyreadstat.write_xport, "t.xpt", "MONYY7.", 3653),
        (pyreadstat.write_sav, "t.sav", "SDATE10", 12_219_379_200),
    ],
)
def test_dates_in_any_display_format_count_from_1970_and_an_impossible_one_harms_no_other(
    tmp_path, write, name, shown_as, first
):
    write(pd.DataFrame({"seen": [float(first), 1e15]}), tmp_path / name, variable_format={"seen": shown_as})
    dates = {"seen": read_table(tmp_path / name).values("seen")}
    assert Expression.parse("days(seen)", ["seen"]).values(dates, np.array([True, False]))[0] == 0


@given(
    st.lists(st.dates(pd.Timestamp("1900-01-01").date(), pd.Timestamp("2099-12-31").date()), max_size=4),
    st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d%b%Y", "%d-%b-%Y", "%B %d, %Y", "%Y/%m/%d", "%Y%m%d"]),
    st.sampled_from(["", " %H:%M", " %I:%M %p"]),
)
def test_dates_as_people_type_them(dates, form, time):
    moments = pd.to_datetime([*dates, "2001-02-23"]) + pd.Timedelta(hours=18 * bool(time))
    days = Expression.parse("days(x)", ["x"]).values({"x": moments.strftime(form + time).to_numpy(str)})
    assert days.tolist() == ((moments - pd.Timestamp(0)) / pd.Timedelta(days=1)).tolist()


def test_a_date_that_could_be_in_either_order_needs_its_order():
    dates = {"x": np.array(["02/01/1970", "03/01/1970"])}
    with pytest.raises(InputError, match="could give the day or the month first"):
        Expression.parse("days(x)", ["x"]).values(dates)
    found = [Expression.parse(f"days(x, '{order}')", ["x"]).values(dates).tolist() for order in ("dmy", "mdy")]
    assert found == [[1, 2], [31, 59]]


def test_quartiles_are_cut_among_the_rows_that_the_main_where_keeps(planned, cohort):
    old, data = cohort[cohort["age"] >= 50], {"derive": {"q": "quartile(age + a)"}, "covariates": "q"}
    variants = {"men": {"where": {"men": "sex == 'M'"}}}
    plan = planned(data | {"where": {"old": "age >= 50"}}, {"cohort.csv": cohort}, variants=variants)
    expected = pd.qcut(old["age"] + old["a"], 4, labels=False)
    assert plan.outcomes[0].prepared[0].table.cells("q").numbers[old.index].tolist() == expected.tolist()
    men = plan.variants["men"].outcomes[0].prepared[0]
    assert men.table.cells("q").numbers[men.rows].tolist() == expected[old["sex"] == "M"].tolist()
    assert problem_of(planned({"derive": data["derive"], "where": "q == 3"}, {})).n_rows == 30


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"outcome": "a", "features": "b", "family": "multinomial"}, "takes up to 50"),
        ({"covariates": "n", "categorical": "n"}, "120 levels in 120 rows, as an id has"),
        ({"covariates": "n", "id": "n"}, "n is the `id`"),
    ],
)
def test_accidents_of_size_are_refused(planned, cohort, data, message):
    with pytest.raises(InputError, match=message):
        planned(data, {"cohort.csv": cohort.assign(n=range(120))})


@pytest.mark.parametrize("use", ["bkmr", "bwqs"])
def test_too_many_features_for_a_method_are_refused(use):
    data = {
        "simulate": {"use": "normal", "columns": 1200, "rows": 20, "signal": "z1"},
        "outcome": "y",
        "features": "z*",
    }
    with pytest.raises(InputError, match=f"{use} takes up to .* features, and there are 1,200"):
        mixfw.run({"data": data, "methods": [use]})


@pytest.mark.parametrize("size", [1, 3])
def test_a_tiny_subgroup_is_reported_and_stops_nothing_else(cohort, size):
    cohort.loc[: size - 1, "sex"] = "other"
    spec = {"data": {"outcome": "y", "features": "a:c"}, "methods": ["qgcomp"], "variants": {"sexes": {"by": "sex"}}}
    with pytest.warns(mixfw.AnalysisWarning, match=f"sex is other was too small to fit for y: it has {size} row"):
        tree = mixfw.run(spec, cohort)
    assert list(tree["variants/sexes"].children) == ["F", "M"]
    assert "too small to fit" in tree.attrs["methods_text"]


def test_a_code_in_a_simulators_table_is_refused_until_it_is_stated(planned, cohort):
    files = {"like.csv": cohort.assign(a=[-999, *cohort["a"][1:]], unused=[999, *cohort["b"][1:]])}
    for use in ("normal", "resample"):
        data = {"path": None, "simulate": {"use": use, "like": "like.csv", "signal": "b"}}
        data["simulate"] |= {"columns": "a:c"} if use == "normal" else {}
        with pytest.raises(InputError, match=r"a holds -999 on row 2 of like\.csv"):
            planned(data, files)
        assert planned(data | {"missing": {"a": -999}}, files).outcomes[0].prepared[0].problem.feature_matrix.min() > -9


def test_a_code_in_a_single_new_row_is_refused(planned, cohort):
    files = {"cohort.csv": cohort, "new.csv": cohort[:1].assign(a=-999)}
    with pytest.raises(InputError, match=r"a holds -999 on row 2 of new\.csv"):
        planned({}, files, methods=[{"use": "vigor", "predict": "new.csv"}])
