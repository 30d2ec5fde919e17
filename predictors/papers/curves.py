"""The learning curves of the papers' tables, as one picture."""

from io import BytesIO

import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure

from trajsim.forecasting.benchmarks import UNITS

from .tables import Records


def draw(records: Records) -> bytes | None:
    """A PNG with a panel for each benchmark and a line for each row; None with no curves."""
    points = pd.DataFrame(
        {
            "panel": f"{cell.benchmark}, {record['score']['unit']}",
            "row": cell.row.name,
            "step": point["step"],
            "error": point["scene_min_ade"] / UNITS[record["score"]["unit"]],
        }
        for cell, record in records.items()
        for point in (record["training"] or {}).get("curve", ())
        if not cell.seed
    )
    if points.empty:
        return None
    panels = points.drop_duplicates(["panel", "row", "step"]).groupby("panel", sort=False)
    colours = {row: colormaps["tab20"](i) for i, row in enumerate(points["row"].unique())}
    figure = Figure(figsize=(3.2 * len(panels) + 2.4, 3.6), layout="constrained")
    lines = {}
    for axes, (title, panel) in zip(
        figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True
    ):
        for row, curve in panel.groupby("row"):
            (lines[row],) = axes.plot(curve["step"], curve["error"], ".-", color=colours[row])
        axes.set(title=title, xlabel="updates")
        axes.grid(visible=True, alpha=0.3)
    figure.supylabel("scene best ADE on val", fontsize="medium")
    figure.legend(lines.values(), lines, loc="outside right center", frameon=False, fontsize=8)
    figure.savefig(picture := BytesIO(), format="png", dpi=100)
    return picture.getvalue()
