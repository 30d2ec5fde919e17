"""Conditions that a run must meet, for users' own continuous integration."""

import operator
import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from trajsim._util.errors import InputError, check_choice
from trajsim.evaluation.metrics.names import MEANS, RATES
from trajsim.evaluation.notes import LATENCIES
from trajsim.evaluation.runs.comparison import check_same_suite, compare, seeds_of
from trajsim.evaluation.runs.run import Run, RunLike

RELATIONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
RELATIONS["=="] = operator.eq
GATED = (*RATES, *MEANS, "planner_ms_per_step", "predictor_ms_per_step", *LATENCIES)
WORSE = {"clean_rate": -1, "success_rate": -1, "collision_rate": 1, "at_fault_rate": 1}  # which way
# A regression this large must be ruled out, or too few episodes would pass anything.
UNMISSABLE = 0.25
_FORM = re.compile(rf"\s*(\w+)\s*({'|'.join(RELATIONS)})\s*(-?\d*\.?\d+(?:e-?\d+)?)\s*(%?)\s*")


class Requirement(NamedTuple):
    """A bound on one metric, such as `success_rate>=0.9`."""

    metric: str
    relation: str
    bound: float

    @classmethod
    def parse(cls, text: str, own_metrics: Iterable[str]) -> "Requirement":
        """Read a requirement on a built-in or own metric. The bound may have a % sign."""
        if not (match := _FORM.fullmatch(text)):
            raise InputError(
                f"a requirement looks like 'success_rate>=0.9', in quotes; not {text!r}"
            )
        check_choice("metric", match[1], [*GATED, *own_metrics])
        bound = float(match[3]) / (100 if match[4] else 1)
        if match[1] in RATES and not 0 <= bound <= 1:
            raise InputError(f"{text!r}: rates run from 0 to 1, or take a % sign")
        return cls(match[1], match[2], bound)


class Gates:
    """The requirements and the baseline that a run is checked against.

    They are read before the run, so that a slip in one does not cost it.
    """

    def __init__(
        self,
        require: str | Sequence[str] = (),
        baseline: RunLike | None = None,
        own_metrics: Collection[str] = (),
    ) -> None:
        texts = [require] if isinstance(require, str) else require
        self.requirements = [Requirement.parse(text, own_metrics) for text in texts]
        self.baseline = None if baseline is None else seeds_of(baseline)

    def admit(self, description: dict[str, Any], ids: list[str]) -> None:
        """Refuse a run, of the episodes with these ids, that the baseline cannot judge."""
        for run in self.baseline or ():
            check_same_suite(run.summary, description)
            if (known := int(run.episodes["episode"].isin(ids).sum())) < len(ids):
                raise InputError(
                    f"the baseline has only {known} of these {len(ids)} episodes; "
                    "evaluate it again on all of them"
                )
            if (errors := run.summary["error_rate"]) > UNMISSABLE:
                raise InputError(
                    f"{errors:.0%} of the baseline's episodes ended in an error, so it is no "
                    "standard to meet; evaluate it again"
                )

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
            verdicts += [_against_baseline(name, metrics[name]) for name in WORSE]
        return verdicts


def _against_baseline(name: str, compared: dict[str, Any]) -> dict[str, Any]:
    """A verdict that fails if the metric is significantly worse, or could be much worse unseen."""
    least, most = sorted(end * WORSE[name] for end in compared["interval"])
    gate, passed = f"no significant regression in {name}", least <= 0
    if passed and most > UNMISSABLE:
        gate, passed = f"enough episodes to rule out a regression of {UNMISSABLE} in {name}", False
    return {"gate": gate, "value": compared["difference"], "passed": passed}
