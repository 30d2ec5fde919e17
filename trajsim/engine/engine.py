"""The step: a pure function of (state, action), the same for every scenario."""

from collections.abc import Sequence
from dataclasses import astuple
from typing import Any, NamedTuple

import torch
from gymnasium import spaces
from torch import Tensor

from trajsim._util import noise
from trajsim._util.boxes import bounds_of
from trajsim._util.errors import InputError
from trajsim._util.trees import map_tensors, replaced, take_rows
from trajsim._util.vectors import norm
from trajsim.config.settings import Settings
from trajsim.datatypes.layout import Layout
from trajsim.datatypes.robot import Robot
from trajsim.datatypes.route import Route, Waypoint, remaining
from trajsim.datatypes.state import (
    COLLISION,
    FAR,
    NOBODY,
    OUT_OF_BOUNDS,
    RUNNING,
    SUCCESS,
    TIMEOUT,
    Episodes,
    State,
    Transition,
)
from trajsim.datatypes.terrain import Terrain
from trajsim.datatypes.timeline import AGE, AGENT, KIND, Timeline
from trajsim.dynamics.motion import move_freely
from trajsim.engine import bodies, rules
from trajsim.engine.conduct import Referee
from trajsim.engine.meeting import meet
from trajsim.engine.route import passed
from trajsim.interfaces.traffic import Traffic, TrafficModel
from trajsim.sensors.lidar import Lidar
from trajsim.sensors.sensor import Sensor
from trajsim.sensors.sight import Sight, Viewpoint
from trajsim.traffic.replay import Replay

OUT_OF_SIGHT = 1e7  # metres


class TrafficStep(NamedTuple):
    """The other agents after one step of the traffic model."""

    position: Tensor  # (B, D, S) metres
    tags: Tensor  # (B, 3, S)
    memory: Tensor | None  # (B, M, S)


class Engine:
    """The pure simulation of motion, contact, rules and rewards.

    It holds what never changes in a run. Its methods never wait for the device.

    Args:
        traffic: A model that has not been started.
        layouts: The maps as shapes, for a lidar and for occlusion.
        history: Keep a trail long enough for predictors and planners, not just for velocities.
        free_motion: Take actions as displacements in metres, for replaying recorded agents.
    """

    def __init__(
        self,
        settings: Settings,
        timeline: Timeline,
        terrain: Terrain,
        episodes: Episodes,
        traffic: TrafficModel,
        layouts: Sequence[Layout] = (),
        *,
        history: bool,
        free_motion: bool = False,
    ) -> None:
        self.settings, self.timeline, self.terrain = settings, timeline, terrain
        self.episodes, self.traffic, self.free_motion = episodes, traffic, free_motion
        sensing = settings.sensing
        imperfect = not sensing.is_perfect
        self.history = history = history or imperfect  # a velocity may have to span a gap
        self.device = device = timeline.position.device
        traffic.start(settings, device)
        self.action_bounds = bounds_of(self.action_space, device)
        trail = (settings.forecast.observed - 1) * settings.stride + 1 if history else 2
        self.trail_offsets = torch.arange(1 - trail, 1, device=device)
        self.sensor = Sensor(settings, trail, device) if imperfect else None
        self.sight = Sight(settings, layouts, device) if sensing.needs_sight else None
        self.lidar = Lidar(settings, layouts, device) if sensing.lidar else None
        self.radii = torch.tensor(list(settings.classes.values()), device=device)
        self.outline = bodies.outline_of(settings, self.radii)
        self.referee = Referee(settings, device)
        self.lottery: Tensor | None = None  # if set, episodes are drawn from these tickets
        self.actuator_noise = settings.robot.noise
        self.weights = torch.tensor(astuple(settings.reward), device=device)
        self.empty = torch.tensor([-1, NOBODY, 0], dtype=torch.int32, device=device)[:, None]

    @property
    def action_space(self) -> spaces.Box:
        """The robot's action space; with free motion, displacements of any size."""
        robot = self.settings.robot
        return (
            spaces.Box(-FAR, FAR, (robot.dimensions,)) if self.free_motion else robot.action_space
        )

    @property
    def replays(self) -> bool:
        """Whether the others are always where the recording has them."""
        return type(self.traffic) is Replay

    def draw(self, seed: Tensor, draws: Tensor) -> Tensor:
        """(B,) the episode that each environment meets at its `draws`-th reset."""
        drawn = noise.mix(noise.mix(seed, noise.EPISODE), draws)
        if self.lottery is None:
            return drawn % len(self.episodes.frame)
        return self.lottery[drawn % len(self.lottery)]

    def reset(self, episode: Tensor, seed: Tensor, draws: Tensor) -> State:
        """The start of the episodes (B,), with each environment's `seed` and count of `draws`."""
        frame, robot = self.episodes.frame[episode], take_rows(self.episodes.start, episode)
        tags, zero = self._first_tags(episode, frame), torch.zeros_like(episode)
        judged = self.referee.begin(robot), torch.zeros_like(tags[:, AGE], dtype=torch.float32)
        trails = self._past(frame, robot, self.trail_offsets)
        state = State(episode, zero, zero, robot, *trails, tags, seed, draws, *judged)
        if size := self.traffic.memory_size:
            memory = state.trail.new_zeros(tags.shape[0], size, self.timeline.tags.shape[2])
            state = replaced(state, traffic_memory=memory)
        if self.timeline.body is not None:
            state = replaced(state, body=self._bodies(frame, robot))
        if self.sensor is not None:
            path, others = self._past(frame, robot, self.sensor.offsets)
            readings = self.sensor.begin(self.key(state), others, tags, path, self._in_sight(state))
            state = replaced(state, readings=readings)
        return state

    def key(self, state: State) -> Tensor:
        """(B,) the noise key of each environment's episode."""
        return state.seed ^ self.episodes.key[state.episode]

    def restart(self, state: State) -> State:
        """The state at the start of each environment's next episode."""
        return self.reset(self.draw(state.seed, state.draws), state.seed, state.draws + 1)

    def frame(self, episode: Tensor, step: Tensor) -> Tensor:
        """The timeline's frame at a step of an episode."""
        return (self.episodes.frame[episode] + step).clamp(max=len(self.timeline.position) - 1)

    def step(
        self,
        state: State,
        action: Tensor,
        robot: Robot | None = None,
        others: TrafficStep | None = None,
    ) -> tuple[State, Transition]:
        """Move the robot by its action (B, A), then the others, and judge what happened.

        `robot` and `others` are the results of those moves, where they have been made already.
        """
        settings, episode, before = self.settings, state.episode, state.robot
        robot = self.move_robot(state, action) if robot is None else robot
        after = self.advance(state, robot, others)
        met = meet(settings, self.radii, state, after)
        way, limit = Route(self.episodes.route[episode]), self.episodes.limit[episode]
        target = way.at(state.waypoint)
        ending = self._ending_alone(state, after, way, target, limit)
        outcome = rules.with_contact(ending, met.gap)
        conduct = self.referee.advance(
            state.conduct, before, robot, self._push(state, after), met.passing
        )
        breaches, kept, strain = self.referee.judge(
            state.conduct, conduct, after.step, outcome != RUNNING
        )

        gained = remaining(target, before.position) - remaining(target, robot.position)
        share = limit.reciprocal()
        intrusion = (1 - met.gap / settings.contact.personal_space).clamp(0, 1)
        unweighted = [
            gained / self.episodes.length[episode],
            outcome == SUCCESS,
            outcome == COLLISION,
            outcome == OUT_OF_BOUNDS,
            outcome == TIMEOUT,
            share,
            intrusion * share,
            self._effort(action) * (share * (not self.free_motion)),
            breaches[:, 0],
            strain * share,
            *breaches[:, 2:].unbind(1),
        ]
        terms = torch.stack([term.float() for term in unweighted], 1) * self.weights
        waypoint = state.waypoint + passed(settings.route, target, robot.position)
        transition = Transition(
            reward=terms.sum(1),
            terms=terms,
            outcome=outcome,
            at_fault=met.at_fault,
            struck=met.struck,
            gap=met.gap,
            time_to_collision=met.time_to_collision,
            cost=intrusion.masked_fill(ending == OUT_OF_BOUNDS, 1),
            breaches=breaches,
            clean=kept & (outcome == SUCCESS),
            excused=met.touched_excused,
        )
        return replaced(after, waypoint=waypoint, conduct=conduct, excused=met.excused), transition

    def move_robot(self, state: State, action: Tensor) -> Robot:
        """The robot after one step under an action, which is clipped to its space."""
        if self.free_motion:
            return move_freely(state.robot, action, self.settings.dt)
        low, high = self.action_bounds
        if self.actuator_noise:
            key = noise.mix(noise.mix(self.key(state), noise.ACTUATOR), state.step)
            error = noise.normal(key, action.shape[1]) * ((high - low) * (self.actuator_noise / 2))
            action = action.clamp(low, high) + error
        return self.settings.robot.step(state.robot, action.clamp(low, high), self.settings.dt)

    def move_traffic(self, state: State, robot: Robot) -> TrafficStep:
        """The others after one step, given the robot after its own move."""
        frame = self.frame(state.episode, state.step + 1)
        tags = self._tags(state.episode, frame)
        place, key = (self.terrain, self.episodes.layout[state.episode]), self.traffic_key(state)
        traffic = Traffic(self.settings, robot, state, self.timeline, frame, tags, place, key)
        return self._checked(self.traffic.step(traffic), tags)

    def move_unnoticed(self, state: State, robot: Robot) -> TrafficStep:
        """The others after one step, as if the robot were not there."""
        return self.move_traffic(state, replaced(robot, position=robot.position + OUT_OF_SIGHT))

    def traffic_key(self, state: State) -> Tensor:
        """(B,) the key from which the others' characters are drawn."""
        return self.key(state)

    def astray(self, state: State) -> Tensor:
        """(B, D, S) metres by which each recorded agent is not where the recording has it."""
        recorded = self.timeline.position[self.frame(state.episode, state.step)]
        return state.trail[:, -1, :, : recorded.shape[2]] - recorded

    def advance(self, state: State, robot: Robot, moved: TrafficStep | None = None) -> State:
        """The scene after one step, given the robot after its own move. Nothing is judged."""
        others, tags, memory = self.move_traffic(state, robot) if moved is None else moved
        step = state.step + 1
        state = replaced(
            state,
            step=step,
            robot=robot,
            robot_trail=torch.cat([state.robot_trail[:, 1:], robot.position[:, None]], 1),
            trail=torch.cat([state.trail[:, 1:], others[:, None]], 1),
            tags=tags,
            traffic_memory=memory,
        )
        if state.body is not None:
            state = replaced(state, body=self._bodies(self.frame(state.episode, step), robot))
        if self.sensor is not None and state.readings is not None:
            new = others, tags, robot.position, self._in_sight(state)
            readings = self.sensor.advance(state.readings, self.key(state), step, *new)
            state = replaced(state, readings=readings)
        return state

    def viewpoint(self, state: State) -> Viewpoint:
        """Where each robot looks from, and the true bodies round it."""
        radius = self.radii[state.tags[:, KIND]] * (state.tags[:, AGE] >= 0)
        robot, layout = state.robot, self.episodes.layout[state.episode]
        return Viewpoint(
            robot.position, robot.heading, layout, state.trail[:, -1], radius, state.body
        )

    def idle(self, like: Transition, outcome: int = RUNNING) -> Transition:
        """The Transition of a step that only begins an episode, or is not taken."""
        values: Any = (0, 0, outcome, False, NOBODY, FAR, FAR, 0, False, False, False)
        return map_tensors(torch.full_like, like, Transition(*values))

    def ending_alone(self, before: State, after: State) -> Tensor:
        """(B,) how the step between two states would have ended with nobody else there."""
        way, limit = Route(self.episodes.route[before.episode]), self.episodes.limit[before.episode]
        return self._ending_alone(before, after, way, way.at(before.waypoint), limit)

    def _ending_alone(
        self, before: State, after: State, way: Route, target: Waypoint, limit: Tensor
    ) -> Tensor:
        place = self.terrain, self.outline, self.episodes.layout[before.episode], way.goal, target
        return rules.ending_alone(
            self.settings.route, *place, before.robot, after.robot, after.step >= limit
        )

    def _effort(self, action: Tensor) -> Tensor:
        """(B,) the action's mean square, with each axis scaled so that its greatest size is 1."""
        low, high = self.action_bounds
        size = torch.maximum(-low, high) if isinstance(low, Tensor) else max(-low, high)
        action = action.clamp(low, high)
        return (action if isinstance(size, float) and size == 1 else action / size).square().mean(1)

    def _checked(self, moved: tuple[Tensor, Tensor | None], tags: Tensor) -> TrafficStep:
        """What the traffic model gave, with the slots last; refused if its shapes are wrong."""
        scenes, _, slots = tags.shape
        position, memory = moved if isinstance(moved, tuple) else (moved, False)
        for given, size in (
            (position, self.settings.robot.dimensions),
            (memory, self.traffic.memory_size),
        ):
            fits = (
                given.shape == (scenes, slots, size)
                if isinstance(given, Tensor)
                else given is None and not size
            )
            if not fits:
                raise InputError(
                    f"`step` of the traffic {type(self.traffic).__name__} must give positions "
                    "(B, S, D), and then its memory (B, S, memory_size) or None"
                )
        return TrafficStep(position.mT, tags, memory.mT if isinstance(memory, Tensor) else None)

    def _first_tags(self, episode: Tensor, frame: Tensor) -> Tensor:
        return self._tags(episode, frame)

    def _past(self, frame: Tensor, robot: Robot, offsets: Tensor) -> tuple[Tensor, Tensor]:
        """Where the robot (B, L, D) and the others (B, L, D, S) were at these steps (L,)."""
        seconds = offsets[:, None] * self.settings.dt
        path = robot.position[:, None] + robot.velocity[:, None] * seconds
        return path, self.timeline.position[(frame[:, None] + offsets).clamp(min=0)]

    def _push(self, state: State, moved: State) -> Tensor:
        """(B,) m/s: the fastest that the robot has driven anyone from their recording."""
        if self.replays or not self.traffic.keeps_to_recording:
            return torch.zeros_like(moved.robot.heading)
        before, after = (norm(self.astray(each).mT) for each in (state, moved))
        return (
            torch.where(self._answers_for(moved), after - before, 0).amax(1).clamp(min=0)
            / self.settings.dt
        )

    def _answers_for(self, state: State) -> Tensor:
        """(B, S) the recorded agents whose detours are put down to the robot."""
        return state.tags[:, AGE] > 0

    def _tags(self, episode: Tensor, frame: Tensor) -> Tensor:
        tags = self.timeline.tags[frame]
        hidden = tags[:, AGENT, None] == self.episodes.hidden[episode].view(-1, 1, 1)
        return torch.where(hidden, self.empty, tags)

    def _bodies(self, frame: Tensor, robot: Robot) -> Tensor:
        assert self.timeline.body is not None
        return self.timeline.body[frame]

    def _in_sight(self, state: State) -> Tensor | None:
        return None if self.sight is None else self.sight.sees(self.viewpoint(state))
