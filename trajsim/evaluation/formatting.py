"""Figures as text, the same in the terminal and in a report."""

from collections.abc import Callable, Sequence
from typing import Any

from trajsim.evaluation.metrics.names import HEADLINES, RATES

LATENCIES = {
    "latency_median_ms": "Latency, median (ms)",
    "latency_p99_ms": "Latency, 99th percentile (ms)",
    "latency_worst_ms": "Latency, worst (ms)",
}
WAYS = {"scene_min": "Scene best", "agent_min": "Agent best", "most_likely": "Most likely"}


def number(value: float | None) -> str:
    """A number with 0, 2 or 3 decimals, by its size; `-` for None."""
    if value is None:
        return "-"
    return f"{value:.{0 if abs(value) >= 100 else 2 if abs(value) >= 2 else 3}f}"


def percent(value: float | None) -> str:
    """A share as a percentage with one decimal; `-` for None."""
    return "-" if value is None else f"{100 * value:.1f}%"


def interval(ends: Sequence[float] | None, style: Callable[[float], str] = number) -> str:
    """An interval as `low to high`; `-` for None."""
    return " to ".join(map(style, ends)) if ends else "-"


def rate_with_interval(result: dict[str, Any], name: str) -> str:
    """A result's rate with its interval, such as `91.6% (85–97)`."""
    ends = result["intervals"][name]
    return percent(result[name]) + (f" ({100 * ends[0]:.0f}–{100 * ends[1]:.0f})" if ends else "")


def markdown(header: Sequence[str], rows: Sequence[Sequence[str | None]]) -> str:
    """A Markdown table. None is an empty cell."""
    lines = header, ["---"] * len(header), *rows
    return "\n".join(f"| {' | '.join(text or '' for text in line)} |" for line in lines)


def source(result: dict[str, Any]) -> str:
    """The data that a result came from, and a warning if it knew the future."""
    data = "generated demo traffic" if result["data"] == "demo" else result["data"]
    warning = "\nThis run looks ahead: it was given the recorded future." * result["looks_ahead"]
    if result.get("data_files", {}).get("published") is False:
        warning += "\nThese are other files than the published figures use, so do not compare them."
    return f"Data: {data}, {result['split']} split{warning}"


def difference_rows(comparison: dict[str, Any]) -> list[tuple[str, ...]]:
    """A comparison's table rows. A star marks a difference whose interval leaves out zero."""
    rows: list[tuple[str, ...]] = []
    for name, both in comparison["metrics"].items():
        style = percent if name in RATES else number
        if both["first"] or both["second"] or name in HEADLINES:
            change = "+" * (both["difference"] > 0) + style(both["difference"])
            ends = "* " * both["significant"] + interval(both["interval"], style)
            rows.append((both["title"], style(both["first"]), style(both["second"]), change, ends))
    return rows


def verdict(comparison: dict[str, Any]) -> str:
    """A sentence on whether B is clean significantly more or less often than A, and on success."""
    sentences = []
    for name, verb in zip(HEADLINES, ("is clean", "succeeds"), strict=True):
        if both := comparison["metrics"].get(name):
            way = "more" if both["difference"] > 0 else "less"
            sentences.append(
                f"B {verb} significantly {way} often than A."
                if both["significant"]
                else f"These episodes do not show that either {verb} more often."
            )
    return " ".join(sentences)


def references(summary: dict[str, Any]) -> list[str]:
    """Sentences on the scores to hold a run against: the blind floor, and the recorded agents'."""
    sentences = []
    if floor := summary["blind_floor"]:
        clean, success = (percent(floor[name]) for name in HEADLINES)
        sentences.append(f"Blind floor: {clean} clean, {success} success ({floor['trick']}).")
    if (share := summary["recorded_clean_rate"]) is not None:
        sentences.append(f"The recorded agents keep the rules in {percent(share)} of their legs.")
    return sentences
