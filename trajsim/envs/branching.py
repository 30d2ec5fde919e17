"""Saving, restoring and inspecting the state of an environment."""

from typing import Any

from trajsim.envs.core import EnvCore, EnvState
from trajsim.interfaces.snapshot import Snapshot
from trajsim.simulator import Simulator


class Branching:
    """The methods that every kind of environment has beside those of its library."""

    core: EnvCore

    @property
    def simulator(self) -> Simulator:
        """The Simulator that this environment is an adapter on."""
        return self.core.simulator

    def get_state(self) -> EnvState:
        """A copy of the present moment, which `set_state` can return to any number of times."""
        return self.core.get_state()

    def set_state(self, state: EnvState) -> Any:
        """Go back to a moment of this environment, or of one with the same options.

        The same actions then give the same steps, and the same episodes follow.

        Returns:
            The observation at that moment.
        """
        return self.core.set_state(state)

    def snapshot(self, index: int = 0) -> Snapshot:
        """The present of one environment in the world frame, as a NumPy planner sees it."""
        return self.core.snapshot(index)
