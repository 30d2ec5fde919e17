"""`trajsim.windows`: a benchmark's windows as a torch Dataset, for models trained elsewhere."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.data import Dataset

from trajsim._util import cache
from trajsim._util.errors import check_count
from trajsim.datatypes.dataset import Dataset as Recordings
from trajsim.forecasting.benchmarks import Benchmark, load_benchmark
from trajsim.forecasting.windows import Windows


class WindowDataset(Dataset[dict[str, Tensor]]):
    """The windows of one split. Each is a dict of tensors, padded to the same N agents.

    docs/forecasting.md lists the keys.

    Attributes:
        task: Its `horizon`, `dimensions`, `classes` and `samples`.
        agents: N, the most in any window.
        layouts: The maps that the key `layout` numbers. Benchmarks have none.
    """

    def __init__(self, benchmark: Benchmark, recordings: Recordings, split: str) -> None:
        self.benchmark, self.recordings, self.split = benchmark, recordings, split
        self.task, self.layouts = benchmark.task, recordings.layouts
        self.cut: Windows = benchmark.windows(recordings, split)
        self.agents = int(self.cut.size.max())
        self._layout = torch.tensor([each.layout for each in self.cut.recordings])
        # So that predictions for the windows of another split or dataset are not taken for these.
        identity = cache.fingerprint(recordings.fingerprint, self.task.name, split, len(self.cut))
        self.first_id = int(identity[:7], 16) << 32

    def __len__(self) -> int:
        return len(self.cut)

    def __getitem__(self, index: int) -> dict[str, Tensor]:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[dict[str, Tensor]]:
        """Several windows at once, which is how a DataLoader asks for them."""
        columns = self.stacked(torch.tensor([range(len(self))[each] for each in indices]))
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def stacked(self, index: Tensor) -> dict[str, Tensor]:
        """The windows at these indices (B,), with the batch as each tensor's first axis."""
        batch = self.cut.batch(index)
        history = batch.history
        by_agent = {
            "history": history.position * history.seen[..., None],
            "seen": history.seen,
            "future": batch.future * batch.known[..., None],
            "known": batch.known,
            "scored": batch.scored,
            "id": history.id * history.valid,
            "kind": history.kind * history.valid,
        }
        missing = self.agents - history.id.shape[1]
        return {
            name: functional.pad(values, (0, 0) * (values.ndim - 2) + (0, missing))
            for name, values in by_agent.items()
        } | {
            "wind": history.context,
            "layout": self._layout[batch.recording],
            "window": self.first_id + index,
        }

    def spread(self, most: int | None = None) -> Tensor:
        """The index of every window, or of `most` evenly spread ones."""
        if most is not None:
            check_count("windows", most, most=2**31)
        return self.cut.spread(most)


def windows(
    benchmark: str | Path, split: str = "train", *, data: str | Path | None = None
) -> WindowDataset:
    """The windows of a benchmark or of a scenario's loop, as a torch Dataset.

    Args:
        benchmark: A benchmark's name; or a scenario or its file.
        split: `train`, `val` or `test`.
        data: Other recordings than the benchmark's usual ones; for a scenario, `demo` too.

    Returns:
        A Dataset that a DataLoader takes as it is.
    """
    protocol = load_benchmark(benchmark)
    return WindowDataset(protocol, protocol.load(data or protocol.dataset), split)
