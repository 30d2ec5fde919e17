"""The Predictor interface: histories in, joint futures out."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from trajsim.config.settings import Horizon, Symmetry
from trajsim.datatypes.forecast import Forecast, History


class Task(NamedTuple):
    """What a predictor is asked to do: serve a scenario's loop, or a benchmark."""

    name: str
    horizon: Horizon
    dimensions: int
    classes: tuple[str, ...]
    context: int  # C
    samples: int  # K
    symmetry: Symmetry


class Predictor(ABC):
    """Forecasts padded batches of scenes. It keeps no state between calls."""

    looks_ahead = False  # if true it is given `History.true_future`, and every output says so
    capturable = False  # true if it never waits for the GPU, so that it can be in a CUDA graph
    compiles = True  # false if compiling would take long and gain little
    reads_site = False  # if true it is given `History.site`
    conditional = False  # true if it honours `History.given`; the others are refused it

    @classmethod
    def for_task(cls, task: Task) -> "Predictor":
        """Make one for a task, when it is given by name or class. A learned one loads weights."""
        return cls()

    def is_built_in(self) -> bool:
        """Whether its code is all trajsim's, so that what is derived from it can be cached."""
        return type(self).__module__.startswith("trajsim.predictors.")

    def check(self, task: Task) -> None:  # noqa: B027
        """Raise InputError if this predictor cannot serve the task."""

    def suited_to(self, task: Task) -> "Predictor":
        """The predictor that will serve the task: itself once checked, or an adapted copy."""
        self.check(task)
        return self

    @abstractmethod
    def predict(self, history: History, steps: int, samples: int) -> Forecast:
        """Forecast B scenes.

        Args:
            history: The past of their agents.
            steps: F, the future steps to forecast, each of `history.dt` seconds.
            samples: The most futures to give.

        Returns:
            A Forecast with K futures, for any K up to `samples`.
        """
