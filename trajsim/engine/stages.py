"""The stages of a step that hold no predictor: moving, starting anew and observing."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from trajsim._compile.compiler import Compiler
from trajsim._util.trees import put_rows, replaced, take_rows, where_rows
from trajsim.config import registry
from trajsim.datatypes.observation import Observation
from trajsim.datatypes.robot import Robot
from trajsim.datatypes.state import RUNNING, SimState, State, Transition
from trajsim.engine.engine import Engine, TrafficStep
from trajsim.engine.observe import observe
from trajsim.sensors.features import Features


class Mode(NamedTuple):
    """Flags by which an environment or an evaluation configures its Simulator."""

    # An episode that has ended gives way to the next at the following step. Otherwise it is held.
    autoreset: bool = False
    # Give the Gymnasium observation in place of the Observation.
    features: bool = False
    # For an evaluation: an aircraft flies on through a loss of separation, so that the least
    # distance is known; and nothing is forecast for an episode that has ended.
    scoring: bool = False
    free_motion: bool = False  # actions are displacements, for replaying a recorded agent
    history: bool = True  # keep the others' past even with no predictor
    single: bool = False  # promise a batch of one, which compiles to faster code


class View(NamedTuple):
    """The observations of a state: block values and the Observation. Either may be left out."""

    features: dict[str, Tensor]
    observation: Observation | None


class Stages:
    """Pure functions of a SimState, any of which can be compiled."""

    def __init__(
        self, engine: Engine, mode: Mode, features: Features | None, shows: bool, plans: bool
    ) -> None:
        """Set up the stages.

        Args:
            features: The blocks whose values a View holds, if any.
            shows: Whether a View holds the Observation.
            plans: Whether that Observation has a history and a noise key.
        """
        self.engine, self.features, self.shows, self.plans = engine, features, shows, plans
        self.autoreset = mode.autoreset
        self.flies_on = mode.scoring and engine.settings.contact.height is not None

    def move(
        self, state: SimState, action: Tensor, robot: Robot | None, others: TrafficStep | None
    ) -> tuple[SimState, Transition]:
        """`Engine.step` for the episodes that are running. The rest are held, or begin anew."""
        scene, transition = self.engine.step(state.scene, action, robot, others)
        outcome, running = transition.outcome, transition.outcome == RUNNING
        if self.flies_on:
            decided = state.outcome != RUNNING
            could = self.engine.ending_alone(state.scene, scene) == RUNNING
            outcome = torch.where(decided, state.outcome, outcome)
            running = torch.where(transition.gap < 0, could, running & ~decided)
        moved = SimState(scene, None, outcome, running)
        if _reads_values(running) and state.running.all():
            return moved, transition
        idle = self.engine.idle(transition)
        if self.autoreset:
            moved = self.restart(moved, ~state.running)
        else:
            moved, idle = (
                where_rows(state.running, moved, state),
                replaced(idle, outcome=state.outcome),
            )
        return moved, where_rows(state.running, transition, idle)

    def restart(self, state: SimState, marked: Tensor) -> SimState:
        """Begin the next episode in the rows that are marked (B,)."""
        if not _reads_values(marked):
            return where_rows(marked, self._next_episodes(state.scene), state)
        rows = marked.nonzero()[:, 0]
        return put_rows(state, rows, self._next_episodes(take_rows(state.scene, rows)))

    def look(self, state: SimState) -> View:
        """Observe a state."""
        observation = observe(self.engine, state, self.plans)
        features = {} if self.features is None else self.features(observation)
        return View(features, observation if self.shows else None)

    def move_and_look(
        self, state: SimState, action: Tensor, robot: Robot | None, others: TrafficStep | None
    ) -> tuple[SimState, Transition, View]:
        """`move` and then `look` in one call, for when no predictor comes between."""
        state, transition = self.move(state, action, robot, others)
        return state, transition, self.look(state)

    def _next_episodes(self, scene: State) -> SimState:
        return SimState.beginning(self.engine.restart(scene))


class FastStages:
    """The Stages, eager at first and compiled on request.

    Users' robots, traffic models and observation blocks are compiled with them if they can be
    traced. If not, they run eager before and after the compiled code.
    """

    def __init__(
        self, engine: Engine, mode: Mode, features: Features, needs_observation: bool
    ) -> None:
        self.engine, self.mode, self.features = engine, mode, features
        self.needs_observation = needs_observation or not mode.features
        blocks = features.blocks if mode.features else []
        self.parts: list[Any] = [engine.settings.robot, engine.traffic, *blocks]
        self.compile(Compiler(False, engine.device))

    def compile(self, compiler: Compiler) -> None:
        """Use this compiler from now on. Each stage is compiled when it is first used."""
        self.compiler = compiler
        self._bind([part for part in self.parts if compiler.how and not part.compiles])

    def move(self, state: SimState, action: Tensor) -> tuple[SimState, Transition]:
        """Run `Stages.move`, and carry the forecast cache along."""
        bare = replaced(state, forecast=None)
        moved, transition = self._run(self._move, bare, action, *self._own_moves(state, action))
        return replaced(moved, forecast=state.forecast), transition

    def restart(self, state: SimState, marked: Tensor) -> SimState:
        """Run `Stages.restart`, and carry the forecast cache along."""
        begun = self._run(self._restart, replaced(state, forecast=None), marked)
        return replaced(begun, forecast=state.forecast)

    def look(self, state: SimState, eager: bool = False) -> View:
        """Run `Stages.look` and any eager blocks. `eager` spares compiling for a rare call."""
        own_blocks = self._own_blocks
        view = self.stages.look(state) if eager else self._run(self._look, state)
        return view if own_blocks is None else self._with(own_blocks, view)

    def move_and_look(self, state: SimState, action: Tensor) -> tuple[SimState, Transition, View]:
        """Run `Stages.move_and_look`, and any eager parts."""
        own_blocks, moves = self._own_blocks, self._own_moves(state, action)
        state, transition, view = self._run(self._move_and_look, state, action, *moves)
        return state, transition, view if own_blocks is None else self._with(own_blocks, view)

    def _bind(self, eager_parts: list[Any]) -> None:
        def is_eager(part: object) -> bool:
            return any(part is each for each in eager_parts)

        engine, mode, self.eager_parts = self.engine, self.mode, eager_parts
        self.capturable = all(getattr(part, "capturable", False) for part in eager_parts)
        self._own_traffic = is_eager(engine.traffic)
        self._own_robot = self._own_traffic or is_eager(engine.settings.robot)
        eager_blocks = self.features.only(is_eager)
        self._own_blocks = eager_blocks if eager_blocks.keys else None
        for block in eager_blocks.blocks:
            block.compile(self.compiler)
        self.stages = Stages(
            engine,
            mode,
            self.features.only(lambda block: not is_eager(block)) if mode.features else None,
            shows=self.needs_observation or self._own_blocks is not None,
            plans=self.needs_observation
            or not all(map(registry.is_built_in, self.features.blocks)),
        )
        self.in_use = self.compiler.for_parts([p for p in self.parts if not is_eager(p)])
        self._move, self._restart, self._look, self._move_and_look = map(
            partial(self.in_use.compile, owner=self.stages),
            (Stages.move, Stages.restart, Stages.look, Stages.move_and_look),
        )

    def _run(self, stage: Callable[..., Any], *arguments: Any) -> Any:
        result = stage(*arguments)
        if self.in_use is not self.compiler and not self.in_use.active:
            self._bind([part for part in self.parts if not registry.is_built_in(part)])
        return result

    def _own_moves(
        self, state: SimState, action: Tensor
    ) -> tuple[Robot | None, TrafficStep | None]:
        if not self._own_robot:
            return None, None
        robot = self.engine.move_robot(state.scene, action)
        return robot, self.engine.move_traffic(state.scene, robot) if self._own_traffic else None

    def _with(self, blocks: Features, view: View) -> View:
        assert view.observation is not None
        values = view.features | blocks(view.observation)
        return View({name: values[name] for name in self.features.keys}, view.observation)


def _reads_values(tensor: Tensor) -> bool:
    """Whether code may branch on values: compiled code cannot, and on a GPU it would wait."""
    return tensor.is_cpu and not torch.compiler.is_compiling()
