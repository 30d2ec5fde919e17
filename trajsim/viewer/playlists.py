"""Playlists of clips, from recordings and from saved runs."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from trajsim._util.errors import InputError, printable
from trajsim._util.trees import to_numpy
from trajsim._util.validation import parse
from trajsim.config.options import DEMO
from trajsim.config.settings import Settings
from trajsim.data.scenarios import scenario_to_draw
from trajsim.datatypes.arrays import Array
from trajsim.datatypes.dataset import Dataset
from trajsim.datatypes.forecast import History, continue_after_end
from trajsim.datatypes.layout import Layout
from trajsim.datatypes.recording import Recording
from trajsim.datatypes.site import Site
from trajsim.datatypes.state import RULES
from trajsim.datatypes.timeline import AGE, AGENT, KIND, Timeline
from trajsim.episodes.perturbations import original
from trajsim.evaluation.notes import LOGGED
from trajsim.evaluation.runs.run import Run
from trajsim.forecasting.checks import checked_forecast
from trajsim.forecasting.survey import site_for
from trajsim.interfaces.debug import Drawing
from trajsim.interfaces.predictor import Predictor
from trajsim.interfaces.scenario import Scenario
from trajsim.viewer.clip import Clip, Drive, Foresight, latest_of


class Playlist(ABC):
    """A list of named clips from one scenario, each built on demand."""

    scenario: Scenario
    names: list[str]  # of its clips
    by_hand = False

    @abstractmethod
    def clip(self, index: int) -> Clip:
        """Build the clip with this index."""

    def failed(self, index: int) -> bool:
        """Whether a robot fails in this clip."""
        return False

    def extend(self, held: set[int]) -> Clip | None:
        """The current clip one step longer, driven by the keys `held`; None if it cannot grow."""
        return None

    def branch(self, index: int, step: int) -> Clip:
        """The clip in which another agent takes over at this step."""
        raise InputError("only a saved run can be branched from")

    def close(self) -> None:  # noqa: B027
        """Close any agent."""

    def index(self, name: str) -> int:
        """The index of a clip given by its name or its number. Raises InputError if unknown."""
        if name in self.names:
            return self.names.index(name)
        if name.isdecimal() and int(name) < len(self.names):
            return int(name)
        raise InputError(
            f"no episode {name!r}; give an id, or a number from 0 to {len(self.names) - 1}"
        )


def caption(data: str, looks_ahead: bool) -> str:
    """The title bar's note: the data's name, and whether anything saw the recorded future."""
    return ("looks ahead  |  " if looks_ahead else "") + (
        "generated demo traffic" if data == DEMO else printable(data)
    )


class Recordings(Playlist):
    """A split's recordings, with no robot. Everyone is forecast when a moment is first shown."""

    def __init__(
        self, scenario: Scenario, dataset: Dataset, split: str, predictor: Predictor | None
    ) -> None:
        self.scenario, self.dataset, self.predictor = scenario, dataset, predictor
        self.recordings = dataset.split(split)
        self.names = [recording.name for recording in self.recordings]

    def clip(self, index: int) -> Clip:
        recording, settings = self.recordings[index], self.scenario.settings
        timeline = Timeline.of([recording], boxes=settings.class_boxes)
        site = site_for(self.predictor, self.dataset, self.scenario.task(), [recording])
        foresee = lru_cache(maxsize=64)(lambda step: self._foresee(timeline, site, step))
        return Clip(
            f"{index}: {recording.name}",
            caption(self.dataset.name, bool(self.predictor and self.predictor.looks_ahead)),
            settings,
            self.dataset.layouts[recording.layout],
            timeline.position.numpy(),
            timeline.tags.numpy(),
            timeline.context.numpy(),
            lead=0,
            steps=len(timeline.tags) - 1,
            foresight=lambda step: foresee(step - step % settings.stride),
            photo=self.scenario.photo(self.dataset.name, recording.name),
            body=to_numpy(timeline.body),
        )

    @torch.no_grad()
    def _foresee(self, timeline: Timeline, site: Site | None, step: int) -> Foresight | None:
        settings, tags, frame = self.scenario.settings, timeline.tags[step], torch.tensor([step])
        slot, past, horizon = (
            (tags[AGE] >= 0).nonzero().T,
            settings.forecast.observed,
            settings.forecast,
        )
        if self.predictor is None or not slot.numel():
            return None
        position, seen = timeline.follow(
            frame, slot, torch.arange(1 - past, horizon.future + 1) * settings.stride
        )
        future = continue_after_end(position[:, :, past - 2 :], seen[:, :, past - 2 :])
        history = History(
            position[:, :, :past],
            seen[:, :, :past],
            tags[AGENT, slot],
            tags[KIND, slot].long(),
            timeline.context[frame],
            frame,
            horizon.dt,
            future if self.predictor.looks_ahead else None,
            site=site,
        )
        made = checked_forecast(self.predictor, history, horizon.future, settings.samples)
        patterns = None if made.patterns is None else made.patterns[0, 0, :, 0].numpy()
        return Foresight(
            step, history.id[0].numpy(), made.position[0].numpy(), made.weight[0].numpy(), patterns
        )


class Runs(Playlist):
    """The episodes of one run, or those that two share. Nothing but their logs is read."""

    def __init__(self, runs: Sequence[Run], scenario: Scenario | None = None) -> None:
        first = runs[0]
        if len({(run.summary["scenario"], run.summary["data_fingerprint"]) for run in runs}) > 1:
            raise InputError(
                "these runs are of different scenarios or data, so they share no episode"
            )
        self.settings = parse(Settings, first.settings, "the run's settings")
        self.runs, self.scenario = (
            runs,
            scenario or scenario_to_draw(self.settings, first.summary.get("scenario_file")),
        )
        self.layouts = [Layout.from_text(text) for text in first.layouts]
        self.episodes = [run.episodes.set_index("episode") for run in runs]
        self.names = [name for name in self.episodes[0].index if name in self.episodes[-1].index]
        if not self.names:
            raise InputError("these runs share no episode")

    def failed(self, index: int) -> bool:
        return any(table.at[self.names[index], "outcome"] != "success" for table in self.episodes)

    def clip(self, index: int) -> Clip:
        name, settings = self.names[index], self.settings
        rows = [table.loc[name] for table in self.episodes]
        longest, episode = max(zip(self.runs, rows, strict=True), key=lambda pair: pair[1]["steps"])
        start, steps = episode["start_step"], int(episode["steps"])
        lead, tail = (
            count * settings.stride
            for count in (settings.forecast.observed, settings.forecast.future)
        )
        traffic = longest.traffic[longest.traffic["recording"] == episode["recording"]]
        traffic = traffic[~traffic["agent"].isin(episode[["hidden_agent"]].dropna())]
        recording = Recording.from_columns(name, settings.dt, traffic)
        summary, logs = (
            longest.summary,
            [run.forecasts[run.forecasts["episode"] == name] for run in self.runs],
        )
        position, tags, wind, body = _window(
            settings, recording, start - lead, start + steps + tail
        )
        _displace(position[lead:], tags[lead:], longest.detours, name, steps)
        source = caption(summary["data"], any(run.summary["looks_ahead"] for run in self.runs))
        if summary["traffic"] != "replay":
            whose = f" round {printable(Path(summary['agent']).name)}" * (len(self.runs) > 1)
            source += f"  |  {summary['traffic']} traffic{whose}"
        # A run keeps forecasts only if it failed; of two, those of the first to fail are shown.
        by_length = sorted(zip(rows, logs, strict=True), key=lambda pair: pair[0]["steps"])
        made = next((log for _, log in by_length if len(log)), logs[0]).to_dict("records")
        return Clip(
            f"{index}: {name}",
            source,
            settings,
            self.layouts[episode["layout"]],
            position,
            tags,
            wind,
            lead=lead,
            steps=steps,
            drives=[_drive(run, name, row) for run, row in zip(self.runs, rows, strict=True)],
            foresight=latest_of({row["step"]: _foresight(row, settings) for row in made}),
            photo=self.scenario.photo(summary["data"], original(episode["recording"])),
            body=body,
        )


def _window(
    settings: Settings, recording: Recording, first: int, last: int
) -> tuple[Array, Array, Array, Array | None]:
    """Positions, tags, wind and bodies for exactly these steps, even those with nobody."""
    recording = recording.select((recording.step >= first) & (recording.step <= last))
    count, dimensions = last - first + 1, recording.position.shape[1]
    if not len(recording):
        return (
            np.zeros((count, dimensions, 1)),
            np.full((count, 3, 1), -1),
            np.zeros((count, 2)),
            None,
        )
    timeline = Timeline.of([recording], boxes=settings.class_boxes)
    rows = np.arange(first, last + 1) + int(timeline.origin[0])
    known = rows.clip(0, len(timeline.tags) - 1)
    position, tags, wind = (tensor.numpy()[known] for tensor in timeline[:3])
    tags[rows != known, AGE] = -1
    return position, tags, wind, None if timeline.body is None else timeline.body.numpy()[known]


def _displace(position: Array, tags: Array, detours: Any, name: str, steps: int) -> None:
    """Put the others where they went. After the episode they stay as far astray as they were."""
    rows = detours[detours["episode"] == name]
    if len(rows):
        step, recorded = rows["step"].to_numpy(), position[steps].copy()
        here = (tags[step, AGENT] == rows["agent"].to_numpy()[:, None]) & (tags[step, AGE] >= 0)
        position[step, :, here.argmax(1)] = _vectors(rows)
        stays = tags[steps + 1 :, AGENT, None] == tags[steps, AGENT]
        position[steps + 1 :] += (position[steps] - recorded) * stays


def _vectors(columns: Any, prefix: str = "") -> Array:
    return np.stack(
        [np.asarray(columns[prefix + axis]) for axis in "xyz" if prefix + axis in columns], -1
    )


def _drive(run: Run, name: str, episode: Any) -> Drive:
    tables = run.steps, run.plans, run.drawings, run.latency
    steps, plans, drawn, latency = (table[table["episode"] == name] for table in tables)
    drawings, logged = defaultdict(list), steps.filter(regex=f"^{LOGGED}").dropna(axis=1, how="all")
    for row in drawn.to_dict("records"):
        parts = row["shape"], _vectors(row), row["colour"], row["radius"], row["words"]
        drawings[row["step"]].append(Drawing(*parts))
    values = {key.removeprefix(LOGGED): column.to_numpy() for key, column in logged.items()}
    # Latency is plotted beside logged values, or where it is long enough to matter.
    patience = run.summary["deadline"] or run.settings["dt"]
    if len(latency) and (values or latency["seconds"].max() > patience):
        seconds = latency.set_index("step")["seconds"].reindex(range(len(steps)))
        values["latency, ms"] = 1000 * seconds.to_numpy()
    struck, position = steps["contact_with"].dropna(), _vectors(steps)
    return Drive(
        label=run.label,
        position=position,
        velocity=_vectors(steps, "v"),
        heading=steps["heading"].to_numpy(),
        gap=steps["gap"].to_numpy(),
        time_to_collision=steps["time_to_collision"].to_numpy(),
        route=_vectors(episode, "route_"),
        recorded=_vectors(episode, "recorded_"),
        time_limit=episode["time_limit"],
        outcome=episode["outcome"],
        at_fault=episode["at_fault"],
        struck=int(struck.iloc[0]) if len(struck) else None,
        plans={
            r["step"]: _vectors(r).reshape(r["paths"], -1, position.shape[1])
            for r in plans.to_dict("records")
        },
        drawings=dict(drawings),
        values=values,
        breaches=sorted(
            (int(steps[rule].argmax()), rule.replace("_", " "))
            for rule in RULES
            if rule in steps and steps[rule].any()
        ),
    )


def _foresight(row: dict[str, Any], settings: Settings) -> Foresight:
    agents, weight, dimensions = row["agents"], row["weights"], settings.robot.dimensions
    position = _vectors(row).reshape(len(weight), len(agents), settings.forecast.future, dimensions)
    has_patterns = "pattern_x" in row and len(agents)
    patterns = (
        _vectors(row, "pattern_").reshape(len(agents), -1, dimensions) if has_patterns else None
    )
    radius = np.reshape(row["radius"], position.shape[:3]) if "radius" in row else None
    return Foresight(row["step"], agents, position, weight, patterns, radius)
