"""The false discovery rate and the power of mlcov's defaults, on the simulator `pk`.

    python tests/benchmarks/mlcov_error_rates.py [--rows 100] [--shrinkage 0] [--data-sets 50] [--defaults calibrated]

Of seven covariates, WT and CRCL act on CL, WT and ALB on V, and none on KA. SEX goes with WT and AGE with CRCL, but
neither acts. A data set's false discovery proportion is 0 where nothing is selected. Brackets hold Monte Carlo errors.
"""

import argparse

import numpy as np
import xarray as xr

import mixfw

PARAMETERS = ["CL", "V", "KA"]


def one_data_set(scenario, seed, defaults):
    data = {"simulate": {"use": "pk", **scenario}, "outcome": PARAMETERS, "features": "SEX:CRCL"}
    tree = mixfw.run({"seed": seed, "defaults": defaults, "data": data, "methods": ["mlcov"]}, jobs=1)
    return tree["mlcov"].to_dataset()[["selected", "trend"]].assign(acts=tree["simulation/truth"].astype(bool))


def rate(values):
    return f"{float(values.mean()):.2f} ({float(values.std(ddof=1)) / np.sqrt(values.size):.2f})"


def report(found):
    chosen, flagged, acts = found["selected"], found["trend"], found["acts"]
    false = (chosen & ~acts).sum("feature")
    measures = {
        "false discovery rate": rate(false / chosen.sum("feature").clip(min=1)),
        "any false flag": rate((flagged & ~acts).any("feature")),
    }
    for name in found["feature"].values[acts.all("set").values]:
        own = found.sel(feature=name)
        measures[f"power for {name}"] = f"{rate(own['selected'])}, with flags {rate(own['selected'] | own['trend'])}"
    return "; ".join(f"{measure} {value}" for measure, value in measures.items())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=100)
    parser.add_argument("--shrinkage", type=float, default=0)
    parser.add_argument("--data-sets", type=int, default=50)
    parser.add_argument("--defaults", choices=["calibrated", "published"], default="calibrated")
    arguments = parser.parse_args()
    scenario = {"rows": arguments.rows, "shrinkage": arguments.shrinkage}
    found = xr.concat([one_data_set(scenario, seed, arguments.defaults) for seed in range(arguments.data_sets)], "set")
    for parameter in PARAMETERS:
        print(f"{parameter}: {report(found.sel(outcome=parameter))}")


if __name__ == "__main__":
    main()
