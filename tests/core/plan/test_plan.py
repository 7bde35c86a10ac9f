"""Each refusal names its place, its cause and a remedy."""

import re

import pytest

import mixfw


def refusal(spec):
    with pytest.raises(mixfw.InputError) as raised:
        mixfw.run(spec)
    return str(raised.value).removeprefix(str(spec))


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ("[{use: bkmr, chians: 2}]", ":6: methods.chians: unknown key 'chians'. Did you mean 'chains'?"),
        ("[{use: bkmr, selct: fdr}]", "Did you mean 'select'?"),
        ("[{use: bkmr, chains:2}]", "Put a space after the colon."),
        ("[{use: bkmr, chains: true}]", "methods.chains: should be a number, not true."),
        ("[{use: bkmr, chains: 0}]", "should be greater than or equal to 1, not 0."),
        ("[{use: wqs, direction: up}]", "should be 'both', 'positive' or 'negative', not 'up'."),
        ("[{use: wqs, split: {pth: x.csv}}]", "methods.split.pth: unknown key 'pth'. Did you mean 'path'?"),
        ("[{bkmr: {chains: 2}}]", "{use: NAME, option: value}"),
        ("[wqs, wqs]", "two methods are labelled 'wqs'"),
        ("[{use: wqs, name: comparison}]", "'comparison' is a group of the results"),
        ("[{use: wqs, name: ../up}]", "without '/'"),
        ("[{use: wqs, select: fdr}]", "methods.select: the rule fdr is for scores of kind probability or abs_z"),
        ("[{use: wqs, select: fixed}]", "methods.select.threshold: this key is required."),
    ],
)
def test_faults_in_a_method_entry(write_spec, methods, message):
    assert message in refusal(write_spec(methods))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("covariats: [age]", ":6: data.covariats: unknown key 'covariats'. Did you mean 'covariates'?"),
        ("outcome: a", ":6: the key 'outcome' is also on line 3"),
        ("family: poisson", "the family poisson has no negative values"),
        ("family: binomial", "needs two values"),
        ("family: survival", "{time: COLUMN, event: COLUMN}"),
        ("weights: sex", "must hold numbers"),
        ("weights: y", "cannot be negative"),
        ("id: a", "An id names one row"),
        ("sheet: one", "`sheet` has no meaning"),
        ("categorical: {sex: X}", "levels in the rows used are F, M"),
        ("categorical: [a]", "as an id has"),
        ("transform: [{use: log, columns: [y]}]", ":6: data.transform: log of y is not defined for the value -"),
        ("transform: [{use: log, columns: [sex]}]", "log needs numbers"),
        ("transform: [logg]", "Did you mean 'log'?"),
    ],
)
def test_faults_under_data(write_spec, data, message):
    assert message in refusal(write_spec("[bkmr]", data))


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ("[a, bb]", ":4: data.features: cohort.csv has no column 'bb'. Did you mean 'b'?"),
        ("c:a", "Write a:c."),
        ("a:d", "has no column 'd'"),
        ("a, b", "Write a list in brackets: [a, b]."),
        ("z*", "no column of cohort.csv matches 'z*'"),
        ("[a, y]", "y is under both `outcome` and `features`"),
        ("a:age", "age is under both `features` and `covariates`"),
        ("[]", "should list at least 1"),
    ],
)
def test_faults_in_the_features(write_spec, features, message):
    assert message in refusal(write_spec(features=features))


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        ("b", "<LOD", "the column b holds the text '<LOD' among its numbers, on row 7 of cohort.csv"),
        ("age", "unknown", "list the column under `categorical`"),
        ("b", "1,234", "State `decimal`"),
        ("b", "Inf", "the column b holds Inf on row 7"),
        ("b", 0, "log of b is not defined for the value 0 on row 7 of cohort.csv. A logarithm needs values above 0"),
        ("sex", "m", "holds both 'M' and 'm'"),
    ],
)
def test_faults_in_a_cell(write_spec, cohort, column, cell, message):
    frame = cohort.astype(object)
    frame.loc[5, column] = cell
    assert message in refusal(write_spec(data="transform: log", frame=frame))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"age": lambda frame: 1 + (frame["sex"] == "M")}, r"age, sex\[M\] are collinear"),
        ({"age": 40}, "age has one value"),
        ({"c": 1.5}, "constant feature, and c"),
        ({"y": 1.5}, "nothing to explain"),
        ({"y": lambda frame: 2 * frame["age"]}, "the covariates give y exactly"),
        ({"age": lambda frame: frame["age"].astype(str) + " years"}, "different texts, such as '2. years'"),
        ({"a": lambda frame: frame["a"][:60], "b": lambda frame: frame["b"][60:]}, "Missing values: a 60, b 60"),
    ],
)
def test_faults_in_a_column(write_spec, cohort, change, message):
    assert re.search(message, refusal(write_spec(frame=cohort.assign(**change))))


def test_a_missing_file_gets_its_nearest_name(write_spec, tmp_path):
    spec = write_spec()
    (tmp_path / "cohort.csv").rename(tmp_path / "cohort2.csv")
    assert re.match(r":2: data.path: there is no file .* Did you mean 'cohort2.csv'\?", refusal(spec))


def test_a_method_refuses_what_it_cannot_honour_before_any_method_starts(write_spec, stranger, tmp_path):
    first = f"{{use: correlation, naps: 1, pids: '{tmp_path}'}}"
    assert "mlcov cannot honour `data.weights`" in refusal(write_spec(f"[{first}, mlcov]", "weights: age"))
    assert {path.name for path in tmp_path.iterdir()} == {"cohort.csv", "spec.yaml"}


def test_an_unsupported_family_is_refused(write_spec, cohort, stranger):
    spec = write_spec("[correlation]", "family: poisson", cohort.assign(y=cohort.index % 5))
    assert "correlation cannot fit the family poisson of y; it fits gaussian, binomial" in refusal(spec)


def test_every_output_says_what_was_ignored(write_spec, stranger, command, tmp_path):
    spec = write_spec("[{use: correlation, ignore: [cluster]}]", "cluster: age")
    assert "ignores cluster" in command("run", spec, "--out", tmp_path / "out").output
    assert mixfw.load(tmp_path / "out")["correlation"].attrs["ignored"] == '["cluster"]'
    assert "ignores cluster" in (tmp_path / "out/report.html").read_text("utf-8")
    assert "cluster" in (tmp_path / "out/tables/correlation_feature.csv").read_text("utf-8")


def test_a_broken_or_clashing_plugin_harms_only_its_own_specs(write_spec, stranger):
    assert "offered by each of" in refusal(write_spec("[twin]"))
    assert "no_such_module failed to load" in refusal(write_spec("[absent]"))
    assert "Unfinished failed to load: it does not define capabilities, " in refusal(write_spec("[unfinished]"))
    assert "correlation (in stranger) failed before any fit, with KeyError" in refusal(
        write_spec("[{use: correlation, fault: bad_check}]")
    )
    assert "psi" in mixfw.run(write_spec())["qgcomp"]
