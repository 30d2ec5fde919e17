"""Saving, restoring and inspecting the state of an environment."""

from typing import Any

from trajsim.envs.core import EnvCore, EnvState
from trajsim.interfaces.snapshot import Snapshot


class Branching:
    """A mixin that gives every kind of environment `get_state`, `set_state` and `snapshot`."""

    core: EnvCore

    def get_state(self) -> EnvState:
        """A copy of the present state, which `set_state` can restore any number of times."""
        return self.core.get_state()

    def set_state(self, state: EnvState) -> Any:
        """Restore a state of this environment, or of one with the same options.

        The same actions then give the same steps, and the same episodes follow.

        Returns:
            The observation of that state.
        """
        return self.core.set_state(state)

    def snapshot(self, index: int = 0) -> Snapshot:
        """The present of one environment in the world frame, as a NumPy planner sees it."""
        return self.core.snapshot(index)
