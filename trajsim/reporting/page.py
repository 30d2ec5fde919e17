"""The HTML report on one or more runs: `trajsim.report`."""

import base64
import io
import json
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from trajsim import __version__
from trajsim._util.errors import InputError, printable
from trajsim._util.files import new_file, write_atomically
from trajsim._util.progress import progress_bar
from trajsim.evaluation import formatting
from trajsim.evaluation.metrics.names import HEADLINES, RATES, REALISM, TAGS, titles
from trajsim.evaluation.metrics.summary import slices
from trajsim.evaluation.runs.comparison import check_same_suite, compare
from trajsim.evaluation.runs.run import Run, RunLike, load_runs
from trajsim.reporting import charts
from trajsim.reporting.replays import replays, worst_first

MOST_RUNS = 26
REPLAYS = 120  # in all, shared between the runs
NUMBERS = ("time", "closest_approach", "acceleration", "forecast_ade", "deadline_misses")  # shown


def report(runs: RunLike | Sequence[RunLike], out: str | Path, progress: bool = False) -> None:
    """Write a self-contained HTML report. Later runs are compared with the first.

    Args:
        runs: From 1 to 26 runs on the same suite, as `Run` objects or folders.
        out: The `.html` file to write. One that exists is replaced.
        progress: Show a progress bar on stderr.
    """
    given = [runs] if isinstance(runs, str | Path | Run) else runs
    loaded, out = [run for each in given for run in load_runs(each)], Path(out).expanduser()
    if not 1 <= len(loaded) <= MOST_RUNS:
        raise InputError(f"a report takes 1 to {MOST_RUNS} runs, not {len(loaded)}")
    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"a report's name must end in .html, which {out} does not")
    for run in loaded:
        check_same_suite(loaded[0].summary, run.summary)
    with new_file(out, overwrite=True):
        write_atomically(out, printable(_page(loaded, progress)).encode())


def _page(loaded: list[Run], progress: bool) -> str:
    named = _by_name(loaded)
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["embedded"] = _embedded
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    with progress_bar("drawing", None, progress):
        return templates.get_template("page.html").render(
            version=__version__,
            formatting=formatting,
            runs=named,
            first=loaded[0].summary,
            scorecard=_scorecard(loaded),
            by_tag=_by_tag(loaded),
            comparisons={k: compare(loaded[0], run).summary for k, run in list(named.items())[1:]},
            outcomes=charts.outcomes(named),
            crashes=charts.crashes(named),
            forecast_errors=charts.forecast_errors(named),
            episodes=_episodes(named),
        )


def _by_name(runs: list[Run]) -> dict[str, Run]:
    """Runs that would share a name are numbered."""
    named: dict[str, Run] = {}
    for number, run in enumerate(runs, 1):
        named[run.name if run.name not in named else f"{run.name} ({number})"] = run
    return named


def _episodes(runs: dict[str, Run]) -> dict[str, Any]:
    """What the page's script needs: the table of episodes with the worst first, and replays."""
    title, tables = titles(*(run.summary for run in runs.values())), []
    for number, (name, run) in enumerate(runs.items()):
        table = run.episodes.assign(_run=name, _kind=charts.kind_of(run.episodes), _number=number)
        play = ["trajsim", "play", printable(str(run.folder)), "--episode"]
        command = [shlex.join([*play, id]) if run.folder else id for id in table["episode"]]
        rank = pd.Series(range(len(worst := worst_first(run))), worst.index)
        tables.append(table.assign(_command=command, _rank=rank))
    whole = pd.concat(tables).sort_values("_rank", kind="stable")
    words = {"_run": "Run", "episode": "Episode", "_kind": "Outcome"}
    words |= {tag: tag.replace("_", " ").capitalize() for tag in TAGS if tag in whole}
    own = (name for run in runs.values() for name in run.summary.get("own_metrics", ()))
    numbers = {n: title.get(n, "Time (s)") for n in (*NUMBERS, *own) if n in whole}
    cells = json.loads(whole[[*words, *numbers]].to_json(orient="values", double_precision=3))
    about = whole["_number"].tolist(), whole["_command"], whole["error"], cells
    return {
        "columns": [
            {"title": text, "filters": name in words and name != "episode"}
            for name, text in (words | numbers).items()
        ],
        "rows": [
            dict(zip(("run", "command", "error", "cells"), row, strict=True))
            for row in zip(*about, strict=True)
        ],
        "replays": [replays(run, max(REPLAYS // len(runs), 1)) for run in runs.values()],
    }


def _scorecard(runs: list[Run]) -> list[tuple[str, list[tuple[str, str]]]]:
    """A row for each metric that any run has: its title, and each run's figure and note."""
    rows: list[Any] = []
    for name, title in titles(*(run.summary for run in runs)).items():
        style = formatting.percent if name in RATES else formatting.number
        values = [(run.summary.get(name), run.summary["intervals"].get(name)) for run in runs]
        if any(value or (value == 0 and name in HEADLINES) for value, _ in values):
            cells = [
                (style(v), formatting.interval(ends, style) * bool(ends)) for v, ends in values
            ]
            rows.append((title, cells))
    for name, words in formatting.LATENCIES.items():
        if any(times := [run.summary.get(name) for run in runs]):
            rows.append((words, [(formatting.number(value), "") for value in times]))
    for name, (words, unit) in REALISM.items():
        pairs = [run.summary.get("realism", {}).get(name) for run in runs]
        if any(pairs):
            cells = [
                (formatting.number(p["simulated"]), f"recorded {formatting.number(p['recorded'])}")
                if p
                else ("-", "")
                for p in pairs
            ]
            rows.append((f"Others astray: {words.lower()} ({unit})", cells))
    return rows


def _by_tag(runs: list[Run]) -> list[tuple[str, int, list[tuple[str, str]]]]:
    """A row for each value of each tag that differs: its episodes, and each run's two headlines."""
    rows, first = [], runs[0].episodes
    for tag in (tag for tag in TAGS[:-1] if tag in first and first[tag].nunique() > 1):
        groups = [slices(run.episodes, tag) for run in runs]
        for value, count in first[tag].value_counts().items():
            scores = [
                (
                    formatting.rate_with_interval(own, "clean_rate"),
                    formatting.percent(own["success_rate"]),
                )
                if (own := each.get(value))
                else ("-", "")
                for each in groups
            ]
            rows.append((f"{tag.replace('_', ' ').capitalize()}: {value}", count, scores))
    return rows


def _embedded(chart: Figure) -> str:
    chart.savefig(content := io.BytesIO(), format="png", dpi=150)
    return f"data:image/png;base64,{base64.b64encode(content.getvalue()).decode()}"
