"""Avoidable failures that `stress` finds in 1,000 tries, beside random changes, as Markdown."""

import trajsim
from trajsim.evaluation.formatting import markdown

DATA = {"roundabout": "sdd", "campus": "sdd", "court": "nba-plays", "airspace": "trajair"}
PLANNERS = [("mppi", "joint"), ("ppo", "none"), ("social-force", "none")]


def cell(scenario: str, agent: str, predictor: str) -> str:
    if (scenario, agent) == ("airspace", "social-force"):
        return ""
    options = {"data": DATA[scenario], "agent": agent, "predictor": predictor, "progress": True}
    guided, random = (
        trajsim.stress(scenario, search=search, **options).summary
        for search in ("guided", "random")
    )
    counts = [f"{each['found']} ({each['found_from_episodes']})" for each in (guided, random)]
    return f"{' / '.join(counts)}: **{guided['found'] / max(random['found'], 1):.1f}×**"


if __name__ == "__main__":
    rows = [[f"`{agent}`", *(cell(name, agent, p) for name in DATA)] for agent, p in PLANNERS]
    print(markdown(["Guided / random", *map(str.capitalize, DATA)], rows))
