"""Runs as Minari datasets, for imitation and offline learning."""

import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from trajsim._util.errors import InputError, missing_extra
from trajsim.config.options import DEMO, Options, takes
from trajsim.data.catalogue import CATALOGUE
from trajsim.evaluation.reopening import reenact, reopen
from trajsim.evaluation.runs.run import Run, RunLike
from trajsim.sensors.features import Features

FIXED = ("split", "sensing", "compile")  # by the run


@takes(Options, without=FIXED)
def export_minari(run: RunLike, name: str, scenario: Any = None, **given: Any) -> Any:
    """Write a run's episodes as a Minari dataset, which states the terms of its data.

    A run holds no observations, so its actions are replayed on its data to get them.

    Args:
        run: A Run or its folder.
        name: The dataset's id, such as `court/mppi-v0`. One that exists is refused.
        scenario: The run's, if that is a class of your own.
        **given: `observation` and `predictor` choose what the dataset's observations are. Any part
            of the run that is your own code must be given again.

    Returns:
        The `minari.MinariDataset`.
    """
    minari, run = _minari(), run if isinstance(run, Run) else Run.load(run)
    if not re.fullmatch(r"([\w-]+/)*[\w-]+-v\d+", name):
        raise InputError(f"a Minari dataset's name is like court/mppi-v0, not {name!r}")
    if minari.storage.get_dataset_path(name).exists():
        raise InputError(f"the Minari dataset {name} already exists; choose another name")
    options, world = reopen(run, given | ({"scenario": scenario} if scenario else {}))
    rows, buffers = run.episodes.set_index("episode"), list[Any]()
    for episode in reenact(run, options, world):
        ends = np.arange(len(episode["actions"])) == len(episode["actions"]) - 1
        is_clean = np.append(False, ends & rows.at[episode["id"], "clean"])
        buffers.append(
            minari.data_collector.EpisodeBuffer(
                len(buffers),
                run.summary["seed"],
                {"episode": episode["id"]},
                **{key: episode[key] for key in ("observations", "actions", "rewards")},
                terminations=ends,
                truncations=np.zeros_like(ends),
                infos={"is_clean": is_clean},
            )
        )
    if not buffers:
        raise InputError("every episode of this run ended in an error")
    forecasts = options.predictor not in (None, "none")
    features = Features.load(options.observation, world.settings, forecasts, torch.device("cpu"))
    about = {key: run.summary[key] for key in ("scenario", "split", "data_fingerprint")}
    with warnings.catch_warnings(action="ignore"):  # that no author or link is given
        dataset = minari.create_dataset_from_buffers(
            name,
            buffers,
            algorithm_name=run.label,
            description=f"{run.label} on trajsim's {about['scenario']}. {_terms(run)}",
            observation_space=features.space(),
            action_space=world.settings.robot.action_space,
            jpeg_encoding=False,
        )
    dataset.storage.update_metadata({"trajsim": about, "terms": _terms(run)})
    return dataset


def demonstrations_in(source: RunLike, wanted: Options) -> tuple[dict[str, Any], Iterator[Any]]:
    """What a run or a Minari dataset was made on, and its episodes as `reenact` gives them.

    A run is replayed with the observations of the `wanted` options.
    """
    if isinstance(source, Run) or Path(source).expanduser().is_dir():
        run = source if isinstance(source, Run) else Run.load(source)
        names = ("scenario", "data", "robot", "traffic", "predictor", "observation", "neighbours")
        same = {name: value for name in names if (value := getattr(wanted, name)) is not None}
        if wanted.traffic == "replay":
            del same["traffic"]
        return run.summary, reenact(run, *reopen(run, same | {"predictor": wanted.predictor}))
    try:
        dataset = _minari().load_dataset(str(source))
    except FileNotFoundError:
        raise InputError(f"{source} is neither a saved run nor a local Minari dataset") from None
    return dataset.storage.metadata.get("trajsim", {}), map(vars, dataset.iterate_episodes())


def _terms(run: Run) -> str:
    if run.summary["data"] == DEMO:
        return "Its traffic is generated, and carries no terms."
    if entry := CATALOGUE.get(run.settings["dataset"]):
        return (
            f"It derives from {entry.about} ({entry.credit}), under these terms: {entry.licence}."
        )
    return "It derives from imported recordings, and is under their terms."


def _minari() -> Any:
    try:
        import minari
    except ModuleNotFoundError:
        raise missing_extra("minari") from None
    return minari
