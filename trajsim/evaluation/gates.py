"""Conditions that a run must meet, for users' own continuous integration."""

import operator
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from trajsim.errors import InputError, check_choice
from trajsim.evaluation.comparison import check_same_suite, compare, seeds_of
from trajsim.evaluation.metrics import MEANS, RATES
from trajsim.evaluation.run import Run, RunLike

RELATIONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
RELATIONS["=="] = operator.eq
GATED = (*RATES, *MEANS, "planner_ms_per_step", "predictor_ms_per_step")
WORSE = {"success_rate": -1, "collision_rate": 1, "at_fault_rate": 1}  # which way
_FORM = re.compile(rf"\s*(\w+)\s*({'|'.join(RELATIONS)})\s*(-?\d*\.?\d+(?:e-?\d+)?)\s*(%?)\s*")


class Requirement(NamedTuple):
    metric: str
    relation: str
    bound: float

    @classmethod
    def parse(cls, text: str) -> "Requirement":
        if not (match := _FORM.fullmatch(text)):
            raise InputError(
                f"a requirement looks like 'success_rate>=0.9', in quotes; not {text!r}"
            )
        check_choice("metric", match[1], GATED)
        bound = float(match[3]) / (100 if match[4] else 1)
        if match[1] in RATES and not 0 <= bound <= 1:
            raise InputError(f"{text!r}: rates run from 0 to 1, or take a % sign")
        return cls(match[1], match[2], bound)


class Gates:
    """Read before a run, so that a slip in one does not cost it."""

    def __init__(self, require: str | Sequence[str] = (), baseline: RunLike | None = None) -> None:
        texts = [require] if isinstance(require, str) else require
        self.requirements = [Requirement.parse(text) for text in texts]
        self.baseline = None if baseline is None else seeds_of(baseline)

    def admit(self, description: dict[str, Any]) -> None:
        if self.baseline:
            check_same_suite(self.baseline[0].summary, description)

    def check(self, run: Run) -> list[dict[str, Any]]:
        """A verdict for each gate. A metric that the run could not measure fails."""
        verdicts = []
        for name, relation, bound in self.requirements:
            value = run.summary.get(name)
            passed = value is not None and RELATIONS[relation](value, bound)
            verdicts.append(
                {"gate": f"{name}{relation}{bound:g}", "value": value, "passed": passed}
            )
        # An episode that ends in an error has no collision, which must not pass for safety.
        if run.summary["error_rate"] and all(r.metric != "error_rate" for r in self.requirements):
            verdicts.append(
                {"gate": "no errors", "value": run.summary["error_rate"], "passed": False}
            )
        if self.baseline:
            metrics = compare(self.baseline, run).summary["metrics"]
            for name, way in WORSE.items():
                change, gate = metrics[name]["difference"], f"no significant regression in {name}"
                worse = metrics[name]["significant"] and change * way > 0
                verdicts.append({"gate": gate, "value": change, "passed": not worse})
        return verdicts
