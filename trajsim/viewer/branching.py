"""Branching from any moment of a saved run, with another planner or the keyboard."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from trajsim.config import registry
from trajsim.config.options import AgentLike
from trajsim.evaluation.agents.loading import load_agent
from trajsim.evaluation.evaluator import Evaluator
from trajsim.evaluation.reopening import Branch, logged, reopen
from trajsim.evaluation.runs.run import Run
from trajsim.viewer.clip import Clip
from trajsim.viewer.driving import Keyboard, run_of
from trajsim.viewer.playlists import Runs


class BranchingRuns(Runs):
    """Saved runs, from the first of which another agent can take over. That needs its data.

    Args:
        agent: The one that takes over, or `keyboard`.
        parameters: The agent's.
        given: Options that replace the run's own.
    """

    def __init__(
        self,
        runs: list[Run],
        agent: AgentLike,
        parameters: Mapping[str, Any],
        given: Mapping[str, Any],
    ) -> None:
        super().__init__(runs)
        self.agent, self.parameters, self.given = agent, parameters, given

    def clip(self, index: int) -> Clip:
        self.by_hand = False
        return super().clip(index)

    def branch(self, index: int, step: int) -> Clip:
        evaluator, name = self.evaluator, self.names[index]
        actions, position = logged(self.runs[0])[name]
        step, self.current = min(step, len(actions) - 1), index
        self.taker.repeat(actions[:step], position[step])
        self.place = evaluator.world.suite.index(name)
        self.rollout = evaluator.begin(np.array([self.place]), 1)
        self.by_hand = self.agent == "keyboard"
        if not self.by_hand:
            self.rollout.finish()
        while self.by_hand and len(self.rollout.moves) < max(step, 1):
            self.rollout.step()
        return self._both()

    def extend(self, held: set[int]) -> Clip | None:
        if not (self.by_hand and self.rollout.undecided.any()):
            return None
        assert isinstance(self.taker.agent, Keyboard)
        self.taker.agent.held = held
        self.rollout.step()
        return self._both()

    def close(self) -> None:
        if "taker" in vars(self):
            self.taker.close()

    @cached_property
    def taker(self) -> Branch:
        """The agent that takes over."""
        return Branch(
            load_agent(Keyboard() if self.agent == "keyboard" else self.agent, self.parameters)
        )

    @cached_property
    def evaluator(self) -> Evaluator:
        """Set up at the first branch."""
        options, world = reopen(self.runs[0], self.given)
        evaluator = Evaluator(world, options, self.taker, self.runs[0].summary["seed"])
        evaluator.description |= {
            "agent": registry.label(self.agent),
            "parameters": self.parameters,
        }
        return evaluator

    def _both(self) -> Clip:
        """The branch in white, among its own traffic, and the run that it left in yellow."""
        branch = run_of(self.evaluator, self.place, self.rollout.trace())
        original = Runs.clip(self, self.current)
        both = Runs([branch] if self.by_hand else [branch, self.runs[0]], self.scenario).clip(0)
        drives = [both.drives[0], original.drives[0]]
        return replace(both, title=f"{original.title}, branched", drives=drives)
