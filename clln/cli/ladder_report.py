"""A ladder's tables and figure, on disk and on the screen."""

import json
import math
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from clln.cli.console import print_table
from clln.ladder import comparisons, summary
from clln.plot.canvas import write_figure
from clln.plot.scaling import ladder_figure
from clln.store import write_whole

_WORDS = {
    "final_error": "final error",
    "stable_failure": "stable failure",
    "updates_to_target": "updates",
    "reads_to_target": "reads",
    "time_to_target": "learning time",
}
_SENTENCES = {
    "difference": "{quantity}, {method} minus {against} at {edges:,} edges (points)",
    "excess_slope": "{quantity}, excess slope of {method} (points for 10x the edges)",
    "slope_reduction": "{quantity}, share of {against}'s excess slope that {method} removes (%)",
    "relative_change": "{quantity} to target, {method} against {against} at {edges:,} edges (%)",
}


def publish(result: xr.Dataset, file: Path, as_json: bool) -> None:
    folder = file.parent
    tables = {"summary": summary(result), "comparisons": comparisons(result)}
    prefix = "" if file.stem == "ladder" else f"{file.stem}-"  # it may lie beside another ladder
    for name, table in tables.items():
        text = table.to_csv(index=False, float_format="%.10g")
        write_whole(folder / f"{prefix}{name}.csv", text.encode(), replace=True)
    figure = ladder_figure(tables["summary"])
    for suffix in ("png", "pdf"):
        write_figure(figure, folder / f"{file.stem}.{suffix}")
    if as_json:
        records = {name: json.loads(t.to_json(orient="records")) for name, t in tables.items()}
        print(json.dumps(records, indent=1))
        return
    for variant, rows in tables["summary"].groupby("variant", sort=False):
        paired = tables["comparisons"]
        _print_variant(variant, rows, paired[paired["variant"] == variant])


def _percent(value: float, low: float, high: float) -> str:
    if math.isnan(value):
        return "-"
    if math.isnan(low):
        return f"{100 * value:z.1f}"
    return f"{100 * value:z.1f} [{100 * low:z.1f}, {100 * high:z.1f}]"


def _print_variant(variant: str, table: pd.DataFrame, paired: pd.DataFrame) -> None:
    prefix = "" if variant == "default" else f"{variant}: "
    for name in ("final_error", "stable_failure"):
        columns = [name, f"{name}_low", f"{name}_high"]
        print_table(
            f"{prefix}{_WORDS[name]} in %, with 95% intervals, {table['runs'].max()} runs a cell",
            ["edges", *table["method"].unique()],
            [
                [f"{edges:,}", *(_percent(*row) for row in rows[columns].to_numpy())]
                for edges, rows in table.groupby("edges")
            ],
        )
    if failed := table["failed"].sum():
        print(f"\n{failed} runs did not converge. They are left out, and summary.csv counts them.")
    headlines = [row for row in paired.to_dict("records") if _is_headline(row, table)]
    if headlines:
        print()
    for row in headlines:
        sentence = _SENTENCES[row["statistic"]].format(
            **row | {"quantity": _WORDS[row["quantity"]]}
        )
        print(f"{sentence}: {_percent(row['value'], row['low'], row['high'])}")


def _is_headline(row: dict[str, Any], table: pd.DataFrame) -> bool:
    """SDIL against its best rival, at the largest size. comparisons.csv has the rest."""
    rival = "static" if (table["method"] == "static").any() else "raw"
    largest = pd.isna(row["edges"]) or row["edges"] == table["edges"].max()
    if row["statistic"] == "excess_slope":
        return row["method"] in (rival, "sdil") and row["quantity"] == "final_error"
    ours = ["sdil", "sdil-cds"] if row["quantity"] == "final_error" else ["sdil"]
    return largest and any({row["method"], row["against"]} == {rival, one} for one in ours)
