"""The study: each predictor's open-loop error beside `mppi`'s closed-loop success with it."""

from contextlib import suppress
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from trajsim._util.checksums import read_sealed, write_sealed
from trajsim._util.files import replacing, write_atomically
from trajsim.evaluation.formatting import interval, markdown, number, percent, rate_with_interval
from trajsim.evaluation.runs.comparison import compare
from trajsim.evaluation.runs.grids import Cell
from trajsim.forecasting.open_loop import forecast
from trajsim.reporting.leaderboard import Leaderboard

WINDOWS = 1500
RIVALS = ("constant-velocity", "joint")  # these are run with every seed
ERRORS = {
    "most_likely_ade": "Likeliest ADE",
    "most_likely_fde": "Likeliest FDE",
    "scene_min_ade": "Scene best ADE",
    "scene_min_fde": "Scene best FDE",
    "agent_min_ade": "Agent best ADE",
    "agent_min_fde": "Agent best FDE",
    "near_most_likely_ade": "Likeliest ADE within the planning horizon",
    "near_agent_min_ade": "Agent best ADE within the planning horizon",
    "miss_rate": "Miss rate",
    "region_radius": "Radius of the 90% regions",
}


def study(board: Leaderboard, seeds: int) -> str:
    """Run the study and return it as Markdown. Writes `study.md`, `study.csv` and `study.png`.

    `seeds` is the number of seeds with which the two `RIVALS` are compared.
    """
    records, tables, duels = [], [], []
    for scenario in board.scenarios:
        names = board.predictors(scenario)
        rivals = [[Cell("mppi", name, seed=seed) for seed in range(seeds)] for name in RIVALS]
        cells = [*(Cell("mppi", name) for name in names), *rivals[0], *rivals[1]]
        runs, rows = board.run(scenario, list(dict.fromkeys(cells))), []
        for name in sorted(names, key=lambda n: -runs[Cell("mppi", n)].summary["success_rate"]):
            closed, opened = runs[Cell("mppi", name)].summary, _open_loop(board, scenario, name)
            rows.append(_row(name, opened, closed))
            low, high = closed["intervals"]["success_rate"] or (closed["success_rate"],) * 2
            records.append(
                {"scenario": scenario, "predictor": name, "looks_ahead": closed["looks_ahead"]}
                | {key: opened[key] for key in (*ERRORS, "coverage")}
                | {key: closed[key] for key in ("success_rate", "time_ratio")}
                | {"success_low": low, "success_high": high}
            )
        header = ["Predictor", "Likeliest ADE", "Agent best ADE", "Region radius", "Coverage"]
        tables += [f"### {scenario.capitalize()}", markdown([*header, "Success", "Time"], rows)]
        first, second = ([runs[cell] for cell in side] for side in rivals)
        duels.append(_duel(scenario, compare(first, second).summary))
    table = pd.DataFrame(records)
    ranks = _rank_correlations(table)
    header = ["", *(f"Failures, `{name}`" for name in RIVALS), "Ratio", "Gain in success, 95%"]
    text = "\n\n".join(
        [
            *tables,
            f"### Over {seeds} seed(s)",
            markdown(header, duels),
            "### Rank correlation with the failure rate",
            markdown(
                ["", *ranks], [[ERRORS[k], *map("{:.2f}".format, r)] for k, r in ranks.iterrows()]
            ),
            f"The best guide to success is: **{ERRORS[ranks.index[0]]}**.\n",
        ]
    )
    write_atomically(board.out / "study.md", text.encode())
    write_atomically(board.out / "study.csv", table.to_csv(index=False).encode())
    with replacing(board.out / "study.png") as partial:
        _plot(table, ranks.index[0]).savefig(partial, dpi=110)
    return text


def _open_loop(board: Leaderboard, scenario: str, predictor: str) -> dict[str, Any]:
    path = board.out / scenario / f"{predictor}.forecast.json"
    with suppress(FileNotFoundError, ValueError, TypeError):  # a damaged one is made again
        return read_sealed(path)
    options: dict[str, Any] = {"device": board.device, "progress": board.how.progress}
    options |= {"data": board.data[scenario], "windows": WINDOWS}
    write_sealed(path, scores := forecast(scenario, predictor=predictor, **options))
    return scores


def _row(name: str, opened: dict[str, Any], closed: dict[str, Any]) -> list[str]:
    errors = [number(opened[k]) for k in ("most_likely_ade", "agent_min_ade", "region_radius")]
    rates = rate_with_interval(opened, "coverage"), rate_with_interval(closed, "success_rate")
    return [
        f"`{name}`" + " †" * closed["looks_ahead"],
        *errors,
        *rates,
        number(closed["time_ratio"]),
    ]


def _duel(scenario: str, comparison: dict[str, Any]) -> list[str]:
    success = comparison["metrics"]["success_rate"]
    first, second = 1 - success["first"], 1 - success["second"]
    ratio = f"{second / first:.2f}" if first else "-"
    return [
        scenario,
        percent(first),
        percent(second),
        ratio,
        interval(success["interval"], percent),
    ]


def _rank_correlations(table: pd.DataFrame) -> pd.DataFrame:
    """Spearman's correlation of each error with the failure rate, by scenario; best mean first."""
    ranks = pd.DataFrame(
        {
            scenario: rows[list(ERRORS)].rank().corrwith((-rows["success_rate"]).rank())
            for scenario, rows in table[~table["looks_ahead"]].groupby("scenario", sort=False)
        }
    )
    return ranks.assign(mean=ranks.mean(axis=1)).sort_values("mean", ascending=False, kind="stable")


def _plot(table: pd.DataFrame, error: str) -> Figure:
    groups = table.groupby("scenario", sort=False)
    figure = Figure(figsize=(max(4.2 * len(groups), 7), 4.8), layout="constrained")
    names, handles = list(dict.fromkeys(table["predictor"])), {}
    panels = figure.subplots(1, len(groups), sharey=True, squeeze=False)[0]
    for axes, (scenario, rows) in zip(panels, groups, strict=True):
        for _, row in rows.iterrows():
            style = names.index(row["predictor"])
            axes.vlines(row[error], row["success_low"], row["success_high"], color="0.8", zorder=1)
            handles[row["predictor"]] = axes.scatter(
                row[error], row["success_rate"], 45, f"C{style % 10}", marker="os^D"[style % 4]
            )
        axes.set(title=scenario, xlabel=ERRORS[error] + ", m" * (error != "miss_rate"))
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("mppi's success, with its 95% interval")
    panels[0].yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    figure.legend(handles.values(), handles, loc="outside lower center", ncols=5, frameon=False)
    return figure
