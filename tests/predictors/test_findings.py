import numpy as np
import pytest

from trajsim.predictors.papers import findings, tables

CLAIM = tables.Finding("A beats B", (("a", "b"),), ("trajair",))
BASE = np.random.default_rng(0).uniform(1, 3, 30)


def judged(**errors):
    """Each keyword is a row's name, with the errors of its seeds on 30 stretches."""
    records = {}
    for name, seeds in errors.items():
        for seed, error in enumerate(seeds):
            columns = {"stretch": range(30), "class": "aircraft", "tracks": 5}
            score = {
                "scene_min_ade": error.mean(),
                "by_stretch": columns | {"scene_min_ade": error},
            }
            records[tables.Cell(tables.Row(name, name), "trajair", seed)] = {"score": score}
    return list(findings.judge(CLAIM, records))


def test_a_small_gain_on_every_stretch_holds_though_stretches_differ_far_more():
    [ahead], [behind] = judged(a=[0.98 * BASE], b=[BASE]), judged(a=[BASE], b=[0.98 * BASE])
    assert ahead.change == pytest.approx(-0.02)
    assert (ahead.verdict, behind.verdict) == ("holds", "the reverse holds")


def test_a_gain_within_what_seeds_do_does_not_hold():
    [found] = judged(a=[0.98 * BASE], b=[BASE], other=[0.97 * BASE, BASE, 1.03 * BASE])
    assert found.verdict == "does not hold"
    assert found.interval[1] - found.change == pytest.approx(4.303 * 0.03 * 2**0.5, rel=0.01)


def test_nothing_is_said_of_a_row_that_is_not_finished():
    assert judged(a=[BASE]) == []


def test_every_finding_is_about_rows_of_the_tables():
    rows = {(c.row.name, c.benchmark) for t in tables.TABLES.values() for c in tables.cells(t, 1)}
    for finding in tables.FINDINGS:
        names = {name for pair in finding.pairs for name in pair}
        assert {(name, benchmark) for name in names for benchmark in finding.benchmarks} <= rows
