"""`trajsim.Forecaster`: a predictor for a real robot, on the tracks that its tracker reports."""

import math
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from trajsim._util.errors import InputError, check_choice
from trajsim._util.trees import to_numpy
from trajsim.config.options import PredictorLike
from trajsim.datatypes.arrays import Array
from trajsim.datatypes.forecast import History
from trajsim.forecasting.checks import checked_forecast
from trajsim.forecasting.deployment import deploy
from trajsim.forecasting.live_tracks import LiveTracks
from trajsim.interfaces.scenario import Scenario
from trajsim.interfaces.snapshot import Futures

MOST_AGENTS = 1024
FARTHEST = 1e5  # metres from the origin; there, float32 resolves a centimetre


class Forecaster:
    """Forecasts live tracks, which may come at any rate and with gaps. It runs on the CPU.

    Args:
        predictor: A built-in name, a checkpoint, `file.py:Name`, a Predictor or a function.
        scenario: A built-in one or a scenario file. It gives the classes and the horizon.
        data: Recordings of the robot's place, for the map and for fitting the regions. A scenario
            file has its own. With none, there is no map, and the regions are the checkpoint's.
        recording: Which of those is of the robot's place, if they have several maps.
        forget: Seconds after which an agent that is no longer reported is dropped. By default,
            three of the predictor's steps.

    Attributes:
        classes: The names that `kinds` may have.
        time: (F,) the seconds ahead at which agents are forecast.
        wind: The latest that was reported.
    """

    def __init__(
        self,
        predictor: PredictorLike,
        scenario: str | Path | Scenario,
        *,
        data: str | Path | None = None,
        recording: str | None = None,
        forget: float | None = None,
    ) -> None:
        if forget is not None and not 0 <= forget < math.inf:
            raise InputError(f"forget must be some seconds, not {forget!r}")
        _, self._predictor, self._task, self._site = deploy(predictor, scenario, data, recording)
        horizon, self.classes = self._task.horizon, self._task.classes
        self.time = np.arange(1, horizon.future + 1) * horizon.dt
        self._forget = 3 * horizon.dt if forget is None else forget
        self.reset()

    def reset(self) -> None:
        """Forget every track, as when the clock starts again."""
        self._tracks = LiveTracks(self._task.horizon, self._task.dimensions, self._forget)
        self.wind: Array = np.zeros(self._task.context)
        self._calls = 0

    def update(
        self,
        time: float,
        ids: Sequence[Hashable],
        positions: ArrayLike,
        kinds: str | Sequence[str],
        wind: ArrayLike | None = None,
    ) -> None:
        """Take in one report of the tracker. A report that is refused changes nothing.

        Args:
            time: Seconds on any clock that does not go back.
            ids: (n,) numbers or names. Report the robot too, if the others should heed it.
            positions: (n, D) metres, in the scenario's frame; NaN for a missed detection.
            kinds: One of the `classes` for each, or one for all.
            wind: (2,) m/s, in the air. It holds until another is given.
        """
        latest, dimensions = self._tracks.time[-1:], self._task.dimensions
        if not math.isfinite(time) or (time < latest).any():
            raise InputError(f"time {time} is not after the last report; to start again, `reset`")
        ids = ids.tolist() if hasattr(ids, "tolist") else list(ids)
        names = [kinds] * len(ids) if isinstance(kinds, str) else list(kinds)
        position = checked_numbers("positions", positions, (len(ids), dimensions))
        if len(names) != len(ids) or len(set(ids)) != len(ids):
            raise InputError("each agent needs an id of its own, and a kind")
        if len({*ids, *self._tracks.ids}) > MOST_AGENTS:
            raise InputError(f"at most {MOST_AGENTS:,} agents can be followed at once")
        for name in set(names):
            check_choice("kind", name, self.classes)
        if wind is not None:
            if (
                not self._task.context
                or np.isnan(blowing := checked_numbers("wind", wind, (2,))).any()
            ):
                raise InputError("wind is two numbers, and is for the air only")
            self.wind = blowing
        found = np.flatnonzero(~np.isnan(position).any(1)).tolist()
        kind = np.array([self.classes.index(names[each]) for each in found], np.int64)
        self._tracks.add(float(time), [ids[each] for each in found], position[found], kind)

    @torch.inference_mode()
    def forecast(self, given: Mapping[Hashable, ArrayLike] | None = None) -> Futures:
        """The futures of everyone who is followed, from the time of the last report.

        Args:
            given: By id, positions (F, D) at `time` that an agent will pass, such as the robot's
                plan. Steps that are NaN, or missing at the end, are free. The predictor must be
                `conditional`.

        Returns:
            The same as `Snapshot.forecast`. Its `id` says who is who.
        """
        tracks, task = self._tracks, self._task
        ids = np.fromiter(tracks.ids, object, len(tracks.ids))
        if tracks.ids:
            position, seen = tracks.history()
        else:  # an empty slot, so that newcomers are still forecast
            position = np.zeros((1, task.horizon.observed, task.dimensions))
            seen = np.zeros(position.shape[:2], bool)
        self._calls += 1
        history = History(
            _batch(position, np.float32),
            _batch(seen, bool),
            id=torch.arange(len(seen))[None],
            kind=_batch(np.resize(tracks.kind, len(seen)), np.int64),
            context=_batch(self.wind, np.float32),
            key=torch.tensor([self._calls]),
            dt=task.horizon.dt,
            site=self._site,
            given=self._given(given) if given else None,
        )
        made = checked_forecast(self._predictor, history, len(self.time), task.samples)
        futures = Futures.of(to_numpy(made), 0, np.arange(len(ids)), ids, self.time.copy())
        if futures.radius is None:
            return futures
        # The forecast of one who has been missing reaches that much further than what is known.
        missing = tracks.time[-1:] - tracks.last_seen
        return futures._replace(radius=futures.radius * (1 + missing[:, None] / self.time))

    def present(self, seconds: float) -> tuple[Array, Array, Array]:
        """The positions (N, D), velocities (N, D) and class indices (N,) of `forecast`'s agents.

        Velocities are over the last so many seconds.
        """
        position, seen = self._tracks.history(np.array([-seconds, 0]))
        velocity = (position[:, 1] - position[:, 0]) * seen[:, :1] / seconds
        return position[:, 1], velocity, self._tracks.kind

    def _given(self, given: Mapping[Hashable, ArrayLike]) -> torch.Tensor:
        ids, steps, dimensions = self._tracks.ids, len(self.time), self._task.dimensions
        points = np.full((len(ids), steps, dimensions), np.nan)
        for id, path in given.items():
            if id not in ids:
                raise InputError(f"given: no agent {id!r} is being followed")
            count = min(len(np.atleast_1d(np.asarray(path, object))), steps)
            points[ids.index(id), :count] = checked_numbers("given", path, (count, dimensions))
        return _batch(points, np.float32)


def checked_numbers(what: str, values: ArrayLike, shape: tuple[int, ...]) -> Array:
    """A user's values as float64 of this shape. They may be NaN."""
    try:
        array = np.array(to_numpy(values), np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{what} must be numbers of shape {shape}") from None
    if array.shape != shape and (array.size or math.prod(shape)):
        raise InputError(f"{what} must have shape {shape}, not {array.shape}")
    if (np.abs(array) > FARTHEST).any():
        raise InputError(f"{what} must be in metres, within {FARTHEST:,.0f} of the site's origin")
    return array.reshape(shape)


def _batch(values: Array, dtype: Any) -> torch.Tensor:
    return torch.from_numpy(np.ascontiguousarray(values[None], dtype))
