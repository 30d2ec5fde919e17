"""The step: a pure function of (state, action), the same for every scenario."""

from dataclasses import astuple

import torch
from torch import Tensor

from trajsim.data.timeline import AGE, AGENT, KIND, Timeline
from trajsim.engine import contact, noise, route
from trajsim.engine.contact import FAR
from trajsim.engine.dynamics import Robot, move_freely
from trajsim.engine.sensor import Sensor
from trajsim.engine.state import (
    COLLISION,
    NOBODY,
    OUT_OF_BOUNDS,
    RUNNING,
    SUCCESS,
    TIMEOUT,
    Episodes,
    State,
    Transition,
)
from trajsim.engine.terrain import Terrain
from trajsim.engine.traffic import Replay
from trajsim.settings import Sensing, Settings
from trajsim.tensors import map_tensors, replaced, take_rows


class Engine:
    """Holds what never changes in a run. Its methods change nothing and never wait for the device.

    `history` keeps enough of a trail for predictors and planners; without it, only what velocities
    need. `free_motion` takes actions as displacements in metres, for replaying recorded agents.
    """

    def __init__(
        self,
        settings: Settings,
        timeline: Timeline,
        terrain: Terrain,
        episodes: Episodes,
        *,
        history: bool,
        free_motion: bool = False,
        mode: type[Replay] = Replay,
    ) -> None:
        self.settings, self.timeline, self.terrain = settings, timeline, terrain
        self.episodes, self.free_motion, self.mode = episodes, free_motion, mode(settings, timeline)
        imperfect = settings.sensing != Sensing()
        self.history = history = history or imperfect  # a velocity may have to span a gap
        self.device = device = timeline.position.device
        trail = (settings.forecast.observed - 1) * settings.stride + 1 if history else 2
        self.trail_offsets = torch.arange(1 - trail, 1, device=device)
        self.sensor = Sensor(settings, trail, device) if imperfect else None
        self.radii = torch.tensor(list(settings.classes.values()), device=device)
        self.weights = torch.tensor(astuple(settings.reward), device=device)
        self.empty = torch.tensor([-1, NOBODY, 0], dtype=torch.int32, device=device)[:, None]

    def draw(self, seed: Tensor, draws: Tensor) -> Tensor:
        """(B,) the episode that each environment meets at its `draws`-th reset."""
        return noise.mix(noise.mix(seed, noise.EPISODE), draws) % len(self.episodes.frame)

    def reset(self, episode: Tensor, seed: Tensor, draws: Tensor) -> State:
        frame, robot = self.episodes.frame[episode], take_rows(self.episodes.start, episode)
        tags, zero = self._tags(episode, frame), torch.zeros_like(episode)

        def past(offsets: Tensor) -> tuple[Tensor, Tensor]:
            seconds = offsets[:, None] * self.settings.dt
            return (
                robot.position[:, None] + robot.velocity[:, None] * seconds,
                self.timeline.position[(frame[:, None] + offsets).clamp(min=0)],
            )

        state = State(episode, zero, zero, robot, *past(self.trail_offsets), tags, seed, draws)
        if self.mode.planes:
            detour = state.trail.new_zeros(tags.shape[0], self.mode.planes, tags.shape[2])
            state = replaced(state, detour=detour)
        if self.sensor is not None:
            path, others = past(self.sensor.offsets)
            state = replaced(state, readings=self.sensor.begin(self.key(state), others, tags, path))
        return state

    def key(self, state: State) -> Tensor:
        """(B,) for the noise of each environment's episode."""
        return state.seed ^ self.episodes.key[state.episode]

    def restart(self, state: State) -> State:
        """Each environment's next episode."""
        return self.reset(self.draw(state.seed, state.draws), state.seed, state.draws + 1)

    def frame(self, episode: Tensor, step: Tensor) -> Tensor:
        return (self.episodes.frame[episode] + step).clamp(max=len(self.timeline.position) - 1)

    def step(self, state: State, action: Tensor) -> tuple[State, Transition]:
        settings, episode, before = self.settings, state.episode, state.robot
        if self.free_motion:
            robot = move_freely(before, action, settings.dt)
        else:
            action = action.clamp(-1, 1)
            robot = settings.robot.step(before, action, settings.dt)
        after = self.around(state, robot)
        gap, time_to_collision, at_fault, struck = self._meet(state, after)

        way = route.Route(self.episodes.route[episode])
        target = way.at(state.waypoint)
        path = torch.stack([torch.lerp(before.position, robot.position, 0.5), robot.position], 1)
        outside = self.terrain.clearance(self.episodes.layout[episode], path).amin(1) < 0
        limit = self.episodes.limit[episode]
        outcome = (after.step >= limit) * TIMEOUT
        for happened, code in (  # a later one overrides an earlier one
            (route.arrived(settings.route, way.goal, target, before, robot), SUCCESS),
            (outside, OUT_OF_BOUNDS),
            (gap < 0, COLLISION),
        ):
            outcome = outcome.masked_fill(happened, code)

        gained = route.remaining(target, before.position) - route.remaining(target, robot.position)
        share = limit.reciprocal()
        intrusion = (1 - gap / settings.contact.personal_space).clamp(0, 1)
        unweighted = [
            gained / self.episodes.length[episode],
            outcome == SUCCESS,
            outcome == COLLISION,
            outcome == OUT_OF_BOUNDS,
            outcome == TIMEOUT,
            share,
            intrusion * share,
            action.square().mean(1) * (share * (not self.free_motion)),
        ]
        terms = torch.stack([term.float() for term in unweighted], 1) * self.weights
        waypoint = state.waypoint + route.passed(settings.route, target, robot.position)
        events = (
            outcome,
            at_fault,
            struck,
            gap,
            time_to_collision,
            intrusion.masked_fill(outside, 1),
        )
        return replaced(after, waypoint=waypoint), Transition(terms.sum(1), terms, *events)

    def around(self, state: State, robot: Robot) -> State:
        """The world a step on, once the robot has moved here."""
        others, tags, detour = self.traffic(state, robot)
        step, readings = state.step + 1, state.readings
        if self.sensor is not None and readings is not None:
            key = self.key(state)
            readings = self.sensor.advance(readings, key, step, others, tags, robot.position)
        return replaced(
            state,
            step=step,
            robot=robot,
            robot_trail=torch.cat([state.robot_trail[:, 1:], robot.position[:, None]], 1),
            trail=torch.cat([state.trail[:, 1:], others[:, None]], 1),
            tags=tags,
            detour=detour,
            readings=readings,
        )

    def idle(self, like: Transition, outcome: int = RUNNING) -> Transition:
        """What a step reports when it only begins an episode, or is not taken."""
        values = Transition(0, 0, outcome, False, NOBODY, FAR, FAR, 0)  # type: ignore[arg-type]
        return map_tensors(torch.full_like, like, values)

    def traffic(self, state: State, robot: Robot) -> tuple[Tensor, Tensor, Tensor | None]:
        """The others' positions (B, D, S), tags (B, 3, S) and detour a step on."""
        frame = self.frame(state.episode, state.step + 1)
        tags = self._tags(state.episode, frame)
        position, detour = self.mode.advance(state, robot, frame, tags)
        return position, tags, detour

    def _tags(self, episode: Tensor, frame: Tensor) -> Tensor:
        tags = self.timeline.tags[frame]
        hidden = tags[:, AGENT, None] == self.episodes.hidden[episode].view(-1, 1, 1)
        return torch.where(hidden, self.empty, tags)

    def _meet(self, state: State, moved: State) -> tuple[Tensor, ...]:
        """The step's least gap, least time to collision, fault, and who was touched: (B,) each."""
        settings, rules, robot, tags = self.settings, self.settings.contact, moved.robot, moved.tags
        age, radius = tags[:, AGE], self.radii[tags[:, KIND]]
        after = moved.trail[:, -1] - robot.position[..., None]
        before = state.trail[:, -1] - state.robot.position[..., None]
        start, end, ghost = contact.sweep(before, after, age, radius)
        radius = radius + rules.robot_radius
        gap = contact.swept_gap(start, end, radius, rules.height).masked_fill(ghost, FAR)
        onset = contact.time_to_contact(start, end, radius, rules.height).masked_fill(ghost, FAR)

        touched, share = gap < 0, onset.clamp(max=1)
        velocity = torch.lerp(
            state.robot.velocity[..., None], robot.velocity[..., None], share[:, None]
        )
        blameless = contact.excused(start, end, share, velocity.unbind(1))
        blameless = blameless | (age < settings.steps(rules.newcomer_time))
        soonest = onset.amin(1)
        return (
            gap.amin(1),
            torch.where(soonest < FAR, (soonest - 1).clamp(min=0) * settings.dt, FAR),
            (touched & ~blameless).any(1),
            torch.where(touched, tags[:, AGENT], NOBODY).amax(1),
        )
