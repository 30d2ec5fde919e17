"""Keeping a model from being scored on rows that it has learned from.

A scenario file's splits can be edited, so a checkpoint records which seconds of which scenes it
met, as `trained_on["spans"]`.
"""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from trajsim._util.errors import InputError
from trajsim.datatypes.dataset import Dataset
from trajsim.datatypes.recording import SPLITS

LEARNED_FROM = {"train": "trained", "val": "validated"}
SAME_VIDEOS = {"sdd", "trajnet-sdd"}  # datasets
# Trained on the first, and scored on the second
SPLIT_OTHERWISE = {("pedestrians", task) for task in ("campus", "roundabout", "ground")}
ROUNDING = 1e-3  # seconds


class Span(NamedTuple):
    """A stretch of one recording."""

    recording: str  # its name
    begin: float  # seconds since its scene's first sample
    end: float


def spans_of(dataset: Dataset, split: str) -> list[Span]:
    """The span of each recording in a split whose scene has a fingerprint."""
    return [
        Span(each.name, int(each.step.min()) * each.dt, int(each.step.max()) * each.dt)
        for each in dataset.recordings
        if each.split == split and each.name in dataset.scenes
    ]


def training_record(dataset: Dataset) -> dict[str, Any]:
    """The data's entries in a checkpoint's `trained_on`: its files, and train and val spans."""
    spans = {split: _by_scene(dataset, spans_of(dataset, split)) for split in LEARNED_FROM}
    return {"data_files": dataset.provenance} | ({"spans": spans} if dataset.scenes else {})


def check_unseen(
    model: object, name: str, dataset: Dataset, split: str, spans: Iterable[Span] | None = None
) -> None:
    """Refuse to score a model on `split`, or on these spans, if it met them in an earlier split.

    Scoring on `train` is allowed, and so is scoring on the `val` that chose the weights.
    """
    scored = _by_scene(dataset, spans_of(dataset, split) if spans is None else spans)
    trained_on = getattr(model, "trained_on", None)
    while isinstance(trained_on, Mapping):
        for earlier in SPLITS[: SPLITS.index(split)]:
            if seconds := _overlap(trained_on.get("spans", {}).get(earlier, {}), scored):
                raise InputError(
                    f"{name} was {LEARNED_FROM[earlier]} on {seconds:.1f} s of what is now scored "
                    f"as the {split} split of {dataset.name}; restore the scenario file's [data] "
                    "and dt as they were in training, or train it again"
                )
        trained_on = trained_on.get("started_from")


def check_other_cuts(model: object, name: str, dataset: str, task: str) -> None:
    """Refuse a model that was trained on another cut of the recordings that a task tests on.

    Two datasets from the same videos hold each other's tracks, as do two folds or splits of one.
    """
    trained_on = getattr(model, "trained_on", None)
    while isinstance(trained_on, Mapping):
        source, benchmark = trained_on.get("dataset"), trained_on.get("benchmark")
        other_fold = source == dataset == "eth-ucy" and benchmark != task
        if other_fold or {source, dataset} == SAME_VIDEOS or (benchmark, task) in SPLIT_OTHERWISE:
            raise InputError(
                f"{name} was trained on {benchmark}, which holds tracks that {task} tests on; "
                f"train it on {task}"
            )
        trained_on = trained_on.get("started_from")


def _by_scene(dataset: Dataset, spans: Iterable[Span]) -> dict[str, list[float]]:
    """The first and last second in each scene, by its fingerprint. A split is one stretch of it."""
    scenes: dict[str, list[float]] = {}
    for name, begin, end in spans:
        if name in dataset.scenes:
            ends = scenes.setdefault(dataset.scenes[name], [begin, end])
            ends[:] = round(min(ends[0], begin), 6), round(max(ends[1], end), 6)
    return scenes


def _overlap(ours: Mapping[str, list[float]], theirs: Mapping[str, list[float]]) -> float:
    """The total seconds by which two sets of spans, by scene, overlap."""
    pairs = ((ours[scene], theirs[scene]) for scene in ours.keys() & theirs.keys())
    lengths = (min(a[1], b[1]) - max(a[0], b[0]) for a, b in pairs)
    return sum(length for length in lengths if length > ROUNDING)
