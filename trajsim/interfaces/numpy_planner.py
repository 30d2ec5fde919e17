"""Planners that are written in NumPy, for one episode at a time."""

import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor

from trajsim._util.clock import without_collection
from trajsim._util.errors import InputError, is_failure
from trajsim._util.trees import to_numpy
from trajsim.datatypes.arrays import Array
from trajsim.datatypes.observation import Observation
from trajsim.interfaces import debug
from trajsim.interfaces.agent import Agent, Setup
from trajsim.interfaces.plans import episode_plans, stack_padded
from trajsim.interfaces.snapshot import Snapshots

POOL, LARGEST_POOL = 8, 64  # objects of a reusable class: by default, and with `batch`


class OneByOne(Agent):
    """Asks for each episode's action in turn, so that an exception fails that episode alone."""

    latency: Array  # (B,) the seconds that each of its last actions took
    batch_sizes: tuple[int, int] | None = None  # the episodes at once: usually, and at most

    def act_each(
        self, observation: Observation, prepare: Callable[[int], Callable[[], Any]]
    ) -> Tensor:
        """(B, A) actions. For each running episode, `prepare(row)` gives the call to time."""
        shape = len(observation.step), *observation.settings.robot.action_space.shape
        actions, self.failures = np.zeros(shape, dtype=np.float32), {}
        self.latency = np.full(len(actions), np.nan)
        for row in observation.running.nonzero()[:, 0].tolist():
            debug.turn_to(row)
            try:
                decide = prepare(row)
                with without_collection():
                    began, action = time.perf_counter(), to_numpy(decide())
                    self.latency[row] = time.perf_counter() - began
            except Exception as error:
                if not is_failure(error):
                    raise
                actions[row], self.failures[row] = np.nan, traceback.format_exc()
                continue
            if np.shape(action) != actions.shape[1:]:
                raise InputError(
                    f"an action is {actions.shape[1]} numbers; the agent gave {action!r}"
                )
            actions[row] = action
        debug.turn_to(None)
        return torch.from_numpy(actions)


class Planner(OneByOne):
    """An Agent from a NumPy class or object with `act(snapshot)`.

    Each episode has an object of its own, which is closed after it. If the planner says that it is
    `reusable`, a few objects serve one episode after another, and a given one is never copied.

    Args:
        given: The class or the object.
        parameters: The class's arguments.
    """

    def __init__(self, given: Any, /, **parameters: Any) -> None:
        self.given, self.parameters, self.is_class = given, parameters, isinstance(given, type)
        self.reusable = bool(getattr(given, "reusable", False))
        self.objects: dict[int, Any] = {}  # by row
        self.idle: list[Any] = []
        if self.reusable:
            self.batch_sizes = (POOL, LARGEST_POOL) if self.is_class else (1, 1)

    def start(self, setup: Setup) -> None:
        self.free_spaces = [layout.free for layout in setup.layouts]

    def reset(self, observation: Observation) -> None:
        self._release(list(self.objects))

    def restart(self, observation: Observation, marked: Tensor) -> None:
        self._release(marked.nonzero()[:, 0].tolist())

    def act(self, observation: Observation) -> Tensor:
        snapshots = Snapshots(observation, self.free_spaces)

        def prepare(row: int) -> Callable[[], Any]:
            snapshot = snapshots[row]
            if row not in self.objects:
                self.objects[row] = self.idle.pop() if self.idle else self._new()
                if hasattr(self.given, "reset"):
                    self.objects[row].reset(snapshot)
            return lambda: self.objects[row].act(snapshot)

        actions = self.act_each(observation, prepare)
        dimensions = observation.robot.position.shape[1]
        self.plans = stack_padded(
            [
                episode_plans(getattr(self.objects.get(row), "plans", None), dimensions)
                for row in range(len(actions))
            ]
        )
        if self.is_class:  # an object that has raised may be in any state, so it is not used again
            _close([self.objects.pop(row) for row in self.failures or () if row in self.objects])
        return actions

    def close(self) -> None:
        every, self.objects, self.idle = [*self.objects.values(), *self.idle], {}, []
        _close([each for each in every if each is not self.given])

    def _new(self) -> Any:
        if self.is_class:
            return self.given(**self.parameters)
        try:
            return self.given if self.reusable else deepcopy(self.given)
        except TypeError as error:
            raise InputError(
                f"this planner cannot be copied for each episode ({error}); give it "
                "`reusable = True`, and it will serve one episode after another"
            ) from error

    def _release(self, rows: list[int]) -> None:
        done = [self.objects.pop(row) for row in rows if row in self.objects]
        if self.reusable:
            self.idle += done
        else:
            _close(done)


def close_given(agents: Sequence[Any]) -> None:
    """Close those of a command's agents that are reusable objects. They serve all of its runs."""
    given = {id(each): each for each in agents if getattr(each, "reusable", False)}
    _close([each for each in given.values() if not isinstance(each, type)])


def _close(planners: list[Any]) -> None:
    with ExitStack() as stack:  # so that one which raises does not keep the rest open
        for planner in planners:
            if callable(getattr(planner, "close", None)):
                stack.callback(planner.close)
