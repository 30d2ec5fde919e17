"""Success on the real hard test suites, as Markdown: the table of docs/results.md."""

import trajsim
from trajsim.cli.output import percent

DATA = {"roundabout": "sdd", "court": "nba-plays", "airspace": "trajair"}
ROWS = [
    ("blind", "none"),
    ("mppi", "none"),
    ("mppi", "constant-velocity"),
    ("mppi", "joint"),
    ("mppi", "oracle"),
    ("ppo", "none"),
]


def cell(scenario: str, agent: str, predictor: str, suite: str = "hard") -> str:
    options = {"data": DATA[scenario], "agent": agent, "predictor": predictor, "suite": suite}
    summary = trajsim.evaluate(scenario, **options).summary
    low, high = summary["intervals"]["success_rate"]
    return f"{percent(summary['success_rate'])} ({100 * low:.0f}–{100 * high:.0f})"


if __name__ == "__main__":
    print(
        f"| Agent | Predictor | {' | '.join(name.capitalize() for name in DATA)} |\n"
        + "|---" * 5
        + "|"
    )
    for agent, predictor in ROWS:
        cells = (cell(scenario, agent, predictor) for scenario in DATA)
        print(f"| `{agent}` | `{predictor}` | {' | '.join(cells)} |", flush=True)
    cells = (cell(scenario, "recorded", "none", "all") for scenario in DATA)
    print(f"| `recorded`, suite `all` | | {' | '.join(cells)} |")
