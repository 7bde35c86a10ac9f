"""The elastic net's figure."""

import numpy as np
import xarray as xr

from mixfw.plugin import Plot, figures
from mixfw.plugin.figures import COLOURS, GREY, INK, draw_line, strongest


def path_plot(result: xr.Dataset) -> Plot:
    """The elastic net's coefficients along the penalties, above any cross-validated deviance."""
    result = result.dropna("step", subset=["path_penalty"])
    validated, position = "path_deviance" in result, np.log10(result["path_penalty"].values)
    figure = figures.new_figure(3.2 + 1.6 * validated)
    panels = figure.subplots(1 + validated, sharex=True, squeeze=False, height_ratios=[2, 1][: 1 + validated])[:, 0]
    if "path_effect" in result:
        caption = "The features' coefficients as the penalty falls. The strongest of those kept are named."
        paths, names = (result["path_effect"] * result["spread"]).T, result["feature"].values
        panels[0].plot(position, paths.T, color=GREY, linewidth=0.6)
        for name, path in zip(names, paths.values, strict=True):
            figures.record(panels[0], "line", name, x=position, y=path)
        named = strongest(result, min(len(COLOURS), int((result["score"] > 0).sum())))["feature"].values
        for name, colour in zip(named, COLOURS, strict=False):
            panels[0].plot(position, paths.sel(feature=name), color=colour, label=name)
        panels[0].set_ylabel("Effect per standard deviation")
        if named.size:
            figure.legend(loc="outside right upper")
    else:
        caption = "The number of features kept as the penalty falls."
        draw_line(panels[0], position, result["path_size"], color=COLOURS[0])
        panels[0].set_ylabel("Features kept")
    if validated:
        caption += " Below is the cross-validated deviance, within one standard error."
        if result["path_deviance"].isnull().any():
            caption += " It ends early, since smaller penalties clearly overfit."
        mean, error = result["path_deviance"], result["path_deviance_mcse"]
        limits = result.assign(path_deviance_lower=mean - error, path_deviance_upper=mean + error)
        figures.draw_band(panels[1], position, limits, "path_deviance", color=INK)
        panels[1].set_ylabel("Held-out deviance")
    for axes in panels:
        figures.draw_reference(axes, x=np.log10(float(result["penalty"])), color=INK, linestyle="--")
    panels[-1].set_xlabel("log10 of the penalty")
    panels[-1].invert_xaxis()
    return Plot("path", figure, f"{caption} The dashed line marks the penalty used.")
