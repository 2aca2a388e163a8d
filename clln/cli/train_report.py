"""A training result's figures and picture."""

import json
import math
from pathlib import Path

import xarray as xr

from clln.cli.console import print_table
from clln.learning.stored import as_runs
from clln.plot.canvas import write_figure
from clln.plot.training import training_figure
from clln.statistics import intervals, resampled_runs

_SHOWN = (
    "final_error",
    "final_loss",
    "test_error",
    "test_loss",
    "reached_target",
    "cycle_span",
    "combined_error",
    "combined_loss",
    "updates",
    "reads",
    "learning_time",
    "energy",
)


def publish(result: xr.Dataset, file: Path, as_json: bool) -> None:
    result = as_runs(result)
    write_figure(training_figure(result), file.with_suffix(".png"))
    runs, failed = result["failed"].size, int(result["failed"].sum())
    shown = [name for name in _SHOWN if name in result]
    means = dict(zip(shown, intervals(resampled_runs(result, shown)).tolist(), strict=True))
    if as_json:
        figures = {
            name + end: None if math.isnan(value) else value
            for name, values in means.items()
            for end, value in zip(("", "_low", "_high"), values, strict=True)
        }
        print(json.dumps({"file": str(file), "runs": runs, "failed": failed, **figures}, indent=1))
        return
    print_table(
        f"{file.stem}: {runs} run{'s' * (runs > 1)} of {int(result['epoch'][-1]):,} epochs"
        + (f", of which {failed} did not converge" if failed else ""),
        ["", "mean", "95% interval" * (runs > 1), "unit"],
        [
            [
                name,
                f"{mean:.4g}",
                f"[{low:.4g}, {high:.4g}]" * (runs > 1),
                result[name].attrs["units"].strip("1"),
            ]
            for name, (mean, low, high) in means.items()
        ],
    )
