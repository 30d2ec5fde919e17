"""The HTML report on one or more runs: `trajsim.report`."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path
from string import ascii_uppercase
from typing import Any

import jinja2
from matplotlib.figure import Figure
from PIL import Image

from trajsim import __version__
from trajsim._util.errors import InputError, printable
from trajsim._util.files import new_file, write_atomically
from trajsim._util.progress import progress_bar
from trajsim.evaluation import formatting
from trajsim.evaluation.metrics.names import HEADLINES, RATES, REALISM, TAGS, titles
from trajsim.evaluation.metrics.summary import metric
from trajsim.evaluation.runs.comparison import check_same_suite, compare
from trajsim.evaluation.runs.run import Run, RunLike, load_runs
from trajsim.reporting import charts
from trajsim.reporting.worst import worst

PICTURES = 24  # in all, shared between the runs
MOST_PICTURES_A_RUN = 6


def report(runs: RunLike | Sequence[RunLike], out: str | Path, progress: bool = False) -> None:
    """Write a self-contained HTML report. Later runs are compared with the first.

    Args:
        runs: From 1 to 26 runs on the same suite, as `Run` objects or folders.
        out: The `.html` file to write. One that exists is replaced.
        progress: Show a progress bar on stderr.
    """
    given = [runs] if isinstance(runs, str | Path | Run) else runs
    loaded, out = [run for each in given for run in load_runs(each)], Path(out).expanduser()
    if not 1 <= len(loaded) <= len(ascii_uppercase):
        raise InputError(f"a report takes 1 to {len(ascii_uppercase)} runs, not {len(loaded)}")
    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"a report's name must end in .html, which {out} does not")
    for run in loaded:
        check_same_suite(loaded[0].summary, run.summary)
    with new_file(out, overwrite=True):
        write_atomically(out, printable(_page(loaded, progress)).encode())


def _page(loaded: list[Run], progress: bool) -> str:
    lettered = dict(zip(ascii_uppercase, loaded, strict=False))
    count = min(max(PICTURES // len(loaded), 2), MOST_PICTURES_A_RUN)
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["embedded"] = _embedded
    with progress_bar("drawing", None, progress):
        return templates.get_template("page.html").render(
            version=__version__,
            formatting=formatting,
            runs=lettered,
            first=loaded[0].summary,
            scorecard=_scorecard(loaded),
            by_tag=_by_tag(loaded),
            comparisons={
                k: compare(loaded[0], run).summary for k, run in list(lettered.items())[1:]
            },
            outcomes=charts.outcomes(lettered),
            crashes=charts.crashes(lettered),
            forecast_errors=charts.forecast_errors(lettered),
            worst={key: worst(run, count) for key, run in lettered.items()},
        )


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


def _by_tag(runs: list[Run]) -> list[tuple[str, int, list[tuple[str, ...]]]]:
    """A row for each value of each tag that differs: its episodes, and each run's two headlines."""
    rows, first = [], runs[0].episodes
    for tag in (tag for tag in TAGS[:-1] if tag in first and first[tag].nunique() > 1):
        for value, count in first[tag].value_counts().items():
            own = (run.episodes[run.episodes[tag] == value] for run in runs)
            scores = [
                tuple(
                    formatting.percent(metric(e, n).mean() if len(e) else None) for n in HEADLINES
                )
                for e in own
            ]
            rows.append((f"{tag.replace('_', ' ').capitalize()}: {value}", count, scores))
    return rows


def _embedded(picture: Figure | Image.Image) -> str:
    content = io.BytesIO()
    if isinstance(picture, Figure):
        picture.savefig(content, format="png", dpi=150)
    else:
        picture.save(content, "jpeg", quality=88)
    kind = "png" if isinstance(picture, Figure) else "jpeg"
    return f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"
