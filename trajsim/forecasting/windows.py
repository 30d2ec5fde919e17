"""Windows: a stretch of history and the future that followed, for training and scoring."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from trajsim._util import noise
from trajsim._util.trees import take_rows
from trajsim._util.vectors import norm
from trajsim.config.settings import Horizon
from trajsim.datatypes.forecast import History
from trajsim.datatypes.recording import Recording
from trajsim.datatypes.site import Site
from trajsim.datatypes.timeline import AGE, AGENT, KIND, Timeline

AGENTS_A_BATCH = 128


class Batch(NamedTuple):
    """B windows, padded to N agents: their histories and true futures."""

    history: History
    future: Tensor  # (B, N, F, D) metres
    known: Tensor  # (B, N, F) bool
    scored: Tensor  # (B, N, F) bool: known, and of an agent that counts
    recording: Tensor  # (B,) index into `Windows.recordings`
    frame: Tensor  # (B,) of the present, on the timeline


class Windows(ABC):
    """Numbered windows over some recordings; subclasses say which, and who is in them."""

    frame: Tensor  # (windows,) the timeline's frame of each window's present
    size: Tensor  # (windows,) agents in each
    site: Site | None = None  # a row for each recording, if the predictor reads it

    def __init__(self, recordings: Sequence[Recording], horizon: Horizon, unscored: Sequence[int]):
        self.recordings, self.horizon = recordings, horizon
        self.timeline = Timeline.of(recordings)
        self.stride = round(horizon.dt / recordings[0].dt)
        self.delay = 0  # frames by which a history is out of date
        self.unscored = torch.tensor(unscored, dtype=torch.int32)  # classes that are only context

    def __len__(self) -> int:
        return len(self.frame)

    @abstractmethod
    def members(self, index: Tensor) -> Tensor:
        """(B, N) timeline slots; window b's agents are the first `size[b]`."""

    def batch(self, index: Tensor) -> Batch:
        """The windows at these indices (B,), as one padded batch."""
        frame, slot, past = self.frame[index], self.members(index), self.horizon.observed
        offsets = torch.arange(1 - past, self.horizon.future + 1) * self.stride
        offsets[past:] += self.delay
        position, present = self.timeline.follow(frame, slot, offsets)
        present &= (torch.arange(slot.shape[1]) < self.size[index, None])[..., None]
        kind = self.timeline.tags[frame[:, None], KIND, slot]
        recording = self.timeline.recording(frame)
        history = History(
            position[:, :, :past],
            present[:, :, :past],
            id=self.timeline.tags[frame[:, None], AGENT, slot],
            kind=kind.long(),
            context=self.timeline.context[frame],
            key=noise.mix(index, noise.PREDICTOR),
            dt=self.horizon.dt,
            window=index,
            site=take_rows(self.site, recording),
        )
        scored = present[:, :, past:] & ~torch.isin(kind, self.unscored)[..., None]
        return Batch(history, position[:, :, past:], present[:, :, past:], scored, recording, frame)

    def spread(self, most: int | None = None) -> Tensor:
        """The index of every window, or of `most` evenly spread ones."""
        count = min(most or len(self), len(self))
        ends = torch.arange(count + 1) * len(self) // count
        # Anywhere within each share, or scenes of one length could all be met at the same moment.
        return ends[:-1] + noise.mix(ends[:-1], 0) % ends.diff()

    def batches(self, most: int | None = None) -> Iterator[Batch]:
        """The windows of `spread(most)`, in batches of about equal work with little padding."""
        index = self.spread(most)
        index = index[self.size[index].argsort(stable=True)]
        counts = (self.size[index].cumsum(0) // AGENTS_A_BATCH).unique_consecutive(
            return_counts=True
        )[1]
        return map(self.batch, index.split(counts.tolist()))


class WholeWindows(Windows):
    """The benchmarks' protocol: a window holds the agents that are present at all of its steps."""

    def __init__(
        self,
        recordings: Sequence[Recording],
        horizon: Horizon,
        least_agents: int,
        unscored: Sequence[int] = (),
    ):
        super().__init__(recordings, horizon, unscored)
        self.whole = (
            self.timeline.tags[:, AGE] >= (horizon.observed + horizon.future - 1) * self.stride
        )
        self.last = (self.whole.sum(1) >= least_agents).nonzero()[:, 0]
        self.frame = self.last - horizon.future * self.stride
        self.size = self.whole[self.last].sum(1)

    def members(self, index: Tensor) -> Tensor:
        absent = ~self.whole[self.last[index]]
        return absent.argsort(dim=1, stable=True)[:, : int(self.size[index].max())]


class LoopWindows(Windows):
    """Windows as a loop shows traffic: an agent and its nearest, at any step, partly seen."""

    def __init__(
        self,
        recordings: Sequence[Recording],
        horizon: Horizon,
        neighbours: int,
        unscored: Sequence[int] = (),
        distinct: bool = False,
    ):
        """`distinct` keeps one window of a frame in which everyone fits, since all are alike."""
        super().__init__(recordings, horizon, unscored)
        age = self.timeline.tags[:, AGE]
        self.present = age >= 0
        goes_on = self.present & (age.roll(-self.stride, 0) == age + self.stride)
        if distinct:
            goes_on &= (goes_on.cumsum(1) == 1) | (self.present.sum(1, True) > neighbours + 1)
        self.frame, self.focus = goes_on.nonzero().unbind(1)
        self.size = self.present.sum(1).clamp(max=neighbours + 1)[self.frame]

    def members(self, index: Tensor) -> Tensor:
        frame = self.frame[index]
        position = self.timeline.position[frame].transpose(1, 2)
        distance = norm(position - position[torch.arange(len(index)), self.focus[index], None])
        distance = distance.masked_fill(~self.present[frame], torch.inf)
        return distance.topk(int(self.size[index].max()), largest=False).indices
