import pandas as pd


def with_variants(spec, variants):
    spec.write_text(f"{spec.read_text('utf-8')}variants: {variants}\n", "utf-8")
    return spec


def test_a_variants_failure_reaches_the_terminal_the_page_and_the_exit_status(command, write_spec, stranger, tmp_path):
    variants = "{crude: {covariates: []}, broken: {methods: [{use: correlation, fault: gives_up}]}}"
    run = command("run", with_variants(write_spec("[correlation]"), variants), "--out", tmp_path / "out")
    assert run.exit_code == 1
    for said in (" ".join(run.output.split()), (tmp_path / "out/report.html").read_text("utf-8")):
        assert "In the variant broken: correlation failed: no answer was found." in said
    assert pd.read_csv(tmp_path / "out/tables/variants_crude_correlation_feature.csv")["selected"].sum() == 1
