"""Figures as text, the same in the terminal and in a report."""

from collections.abc import Callable, Sequence
from typing import Any

from trajsim.evaluation.metrics.names import RATES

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
        if both["first"] or both["second"] or name == "success_rate":
            change = "+" * (both["difference"] > 0) + style(both["difference"])
            ends = "* " * both["significant"] + interval(both["interval"], style)
            rows.append((both["title"], style(both["first"]), style(both["second"]), change, ends))
    return rows


def verdict(comparison: dict[str, Any]) -> str:
    """One sentence on whether B succeeds significantly more or less often than A."""
    success = comparison["metrics"]["success_rate"]
    if not success["significant"]:
        return "These episodes do not show that either succeeds more often."
    return (
        f"B succeeds significantly {'more' if success['difference'] > 0 else 'less'} often than A."
    )
