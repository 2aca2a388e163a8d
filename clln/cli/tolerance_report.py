"""A tolerance search's table and figure, on disk and on the screen."""

import json
import math
from pathlib import Path

import xarray as xr

from clln.cli.console import print_table
from clln.ladder.limits import search_of, tolerance_table
from clln.plot.canvas import write_figure
from clln.plot.limits import tolerance_figure
from clln.store import write_whole


def publish(result: xr.Dataset, file: Path, as_json: bool) -> None:
    table, search = tolerance_table(result), search_of(result)
    text = table.to_csv(index=False, float_format="%.6g")
    write_whole(file.with_suffix(".csv"), text.encode(), replace=True)
    figure = tolerance_figure(result)
    for suffix in (".png", ".pdf"):
        write_figure(figure, file.with_suffix(suffix))
    if as_json:  # where inf is null
        print(
            json.dumps(json.loads(table.to_json(orient="records", double_precision=15)), indent=1)
        )
        return
    lowest, highest = sorted([search.best, search.worst])

    def shown(value: float) -> str:
        if value in (0, math.inf):
            return f"> {highest:.3g}" if value else f"< {lowest:.3g}"
        return f"{value:.3g}"

    print_table(
        f"Limit on {search.parameter} (SI units) for {search.target:.0%} yield, {search.method}",
        ["edges", "limit", "95% interval"],
        [
            [f"{r.edges:,}", shown(r.limit), f"[{shown(r.low)}, {shown(r.high)}]"]
            for r in table.itertuples()
        ],
    )
