"""The step: a pure function of (state, action), the same for every scenario."""

from dataclasses import astuple

import torch
from torch import Tensor

from trajsim.data.timeline import AGE, AGENT, KIND, Timeline
from trajsim.engine import contact, noise, route
from trajsim.engine.contact import FAR
from trajsim.engine.dynamics import Robot, move_freely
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
from trajsim.settings import Settings
from trajsim.tensors import map_tensors, take_rows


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
    ) -> None:
        self.settings, self.timeline, self.terrain = settings, timeline, terrain
        self.episodes, self.history, self.free_motion = episodes, history, free_motion
        self.device = device = timeline.position.device
        trail = (settings.forecast.observed - 1) * settings.stride + 1 if history else 2
        self.trail_offsets = torch.arange(1 - trail, 1, device=device)
        self.radii = torch.tensor(list(settings.classes.values()), device=device)
        self.weights = torch.tensor(astuple(settings.reward), device=device)
        self.empty = torch.tensor([-1, NOBODY, 0], dtype=torch.int32, device=device)[:, None]

    def draw(self, seed: Tensor, draws: Tensor) -> Tensor:
        """(B,) the episode that each environment meets at its `draws`-th reset."""
        return noise.mix(noise.mix(seed, noise.EPISODE), draws) % len(self.episodes.frame)

    def reset(self, episode: Tensor, seed: Tensor, draws: Tensor) -> State:
        frame, robot = self.episodes.frame[episode], take_rows(self.episodes.start, episode)
        seconds = self.trail_offsets[:, None] * self.settings.dt
        zero = torch.zeros_like(episode)
        return State(
            episode=episode,
            step=zero,
            waypoint=zero,
            robot=robot,
            robot_trail=robot.position[:, None] + robot.velocity[:, None] * seconds,
            trail=self.timeline.position[(frame[:, None] + self.trail_offsets).clamp(min=0)],
            tags=self._tags(episode, frame),
            seed=seed,
            draws=draws,
        )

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
        step = state.step + 1
        others, tags = self.traffic(state, robot)
        gap, time_to_collision, at_fault, struck = self._meet(state, robot, others, tags)

        way = route.Route(self.episodes.route[episode])
        target = way.at(state.waypoint)
        path = torch.stack([torch.lerp(before.position, robot.position, 0.5), robot.position], 1)
        outside = self.terrain.clearance(self.episodes.layout[episode], path).amin(1) < 0
        limit = self.episodes.limit[episode]
        outcome = (step >= limit) * TIMEOUT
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
        state = State(
            episode=episode,
            step=step,
            waypoint=state.waypoint + route.passed(settings.route, target, robot.position),
            robot=robot,
            robot_trail=torch.cat([state.robot_trail[:, 1:], robot.position[:, None]], 1),
            trail=torch.cat([state.trail[:, 1:], others[:, None]], 1),
            tags=tags,
            seed=state.seed,
            draws=state.draws,
        )
        events = (
            outcome,
            at_fault,
            struck,
            gap,
            time_to_collision,
            intrusion.masked_fill(outside, 1),
        )
        return state, Transition(terms.sum(1), terms, *events)

    def idle(self, like: Transition) -> Transition:
        """What a step reports when it only begins an episode."""
        values = Transition(0, 0, RUNNING, False, NOBODY, FAR, FAR, 0)  # type: ignore[arg-type]
        return map_tensors(torch.full_like, like, values)

    def traffic(self, state: State, robot: Robot) -> tuple[Tensor, Tensor]:
        """The others' positions (B, D, S) and tags (B, 3, S) a step on; `robot` has moved."""
        frame = self.frame(state.episode, state.step + 1)
        return self.timeline.position[frame], self._tags(state.episode, frame)

    def _tags(self, episode: Tensor, frame: Tensor) -> Tensor:
        tags = self.timeline.tags[frame]
        hidden = tags[:, AGENT, None] == self.episodes.hidden[episode].view(-1, 1, 1)
        return torch.where(hidden, self.empty, tags)

    def _meet(self, state: State, robot: Robot, others: Tensor, tags: Tensor) -> tuple[Tensor, ...]:
        """The step's least gap, least time to collision, fault, and who was touched: (B,) each."""
        settings, rules = self.settings, self.settings.contact
        age, radius = tags[:, AGE], self.radii[tags[:, KIND]]
        after = others - robot.position[..., None]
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
