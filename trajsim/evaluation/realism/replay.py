"""Replaying encounters: the robot goes as it did, and a traffic model is given a straight path."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from trajsim._util.trees import map_tensors, take_rows
from trajsim.config.options import EnvOptions
from trajsim.datatypes.timeline import AGE, AGENT, KIND
from trajsim.dynamics.motion import move_freely
from trajsim.engine.contact import swept_gap
from trajsim.engine.stages import Mode
from trajsim.episodes.limits import as_suite
from trajsim.episodes.perturbations import MARK, PerturbedSuite
from trajsim.episodes.world import World
from trajsim.evaluation.realism.encounters import Encounter, Source, gaps
from trajsim.interfaces.scenario import Leg
from trajsim.simulator import Simulator


class Paths(NamedTuple):
    """E encounters, padded to T steps by holding their ends."""

    person: Tensor  # (E, T + 1, D) metres
    robot: Tensor  # (E, T + 1, D)
    within: Tensor  # (E, T + 1) bool
    bystander: Tensor  # (E, T + 1) metres of gap to the nearest third agent

    def error(self, real: "Paths") -> Tensor:
        """(E,) the mean distance from where the real person was at the same time."""
        distance = (self.person - real.person)[..., :2].norm(dim=-1)
        return (distance * self.within).sum(1) / self.within.sum(1)

    def passing(self) -> Tensor:
        """(E,) the least distance over the ground between the two centres."""
        offset = (self.person - self.robot)[..., :2]
        return swept_gap(offset[:, :-1].unbind(-1), offset[:, 1:].unbind(-1), 0.0, None).amin(1)


class Stage:
    """Encounters that are ready to be replayed. Those with robots of one size share a World.

    Args:
        alone: Leave out everyone but the person and the robot.
        real: Leave the person's path as it was, in place of straightening it.
    """

    def __init__(
        self,
        source: Source,
        encounters: Sequence[Encounter],
        alone: bool = False,
        real: bool = False,
    ) -> None:
        groups, radii = defaultdict(list), list(source.settings.classes.values())
        for number, each in enumerate(encounters):
            groups[radii[each.kinds[1]]].append(number)
        self.order = torch.tensor(np.argsort(np.concatenate(list(groups.values()))))
        self.steps = max(len(each.real) for each in encounters) - 1
        self.people = [
            torch.tensor([encounters[n].ids[0] for n in some]) for some in groups.values()
        ]
        self.worlds = [
            _world(source, radius, [encounters[n] for n in some], alone, real)
            for radius, some in groups.items()
        ]

    def cast(self, traffic: Any) -> list[Simulator]:
        """A Simulator of each World, among this traffic."""
        options = EnvOptions(self.worlds[0].scenario, predictor=None, device="cpu", compile=False)
        mode = Mode(history=False, free_motion=True)
        return [Simulator.adapted(options, 1, mode, w.with_traffic(traffic)) for w in self.worlds]

    @torch.no_grad()
    def play(self, simulators: list[Simulator], seeds: Sequence[int]) -> Paths:
        """Every encounter under the first seed, then every one under the next, and so on."""
        parts = [self._play(*each, seeds) for each in zip(simulators, self.people, strict=True)]

        def in_order(*groups: Tensor) -> Tensor:
            by_seed = torch.cat([each.unflatten(0, (len(seeds), -1)) for each in groups], 1)
            return by_seed[:, self.order].flatten(0, 1)

        return map_tensors(in_order, *parts)

    def _play(self, simulator: Simulator, people: Tensor, seeds: Sequence[int]) -> Paths:
        engine, settings = simulator.engine, simulator.settings
        episode = torch.arange(len(people)).repeat(len(seeds))
        seed = torch.tensor(seeds).repeat_interleave(len(people))
        scene, rows = engine.reset(episode, seed, 0 * seed), torch.arange(len(episode))
        duration = torch.from_numpy(simulator.world.suite.duration)[episode, None]
        held = torch.arange(self.steps + 1).minimum(duration)
        robot = engine.episodes.recorded[episode[:, None], held]
        is_person = (scene.tags[:, AGENT] == people[episode, None]) & (scene.tags[:, AGE] >= 0)
        slot, seen = is_person.int().argmax(1), []
        for move in (*robot.diff(dim=1).unbind(1), None):
            position, radius = scene.trail[:, -1].mT, engine.radii[scene.tags[:, KIND]]
            offset, reach = position - position[rows, slot, None], radius + radius[rows, slot, None]
            absent = is_person | (scene.tags[:, AGE] < 0) | (radius == 0)
            nearest = gaps(settings, offset, reach).masked_fill(absent, torch.inf).amin(1)
            seen.append((position[rows, slot], nearest))
            if move is not None:
                scene = simulator.follow(scene, move_freely(scene.robot, move, settings.dt))
        person, nearest = take_rows(
            map_tensors(lambda *steps: torch.stack(steps, 1), *seen), (rows[:, None], held)
        )
        return Paths(person, robot, torch.arange(self.steps + 1) <= duration, nearest)


def _world(
    source: Source, radius: float, encounters: list[Encounter], alone: bool, real: bool
) -> World:
    """A World in which each encounter is an episode, with a recording of its own."""
    settings = source.settings
    robot = replace(settings.robot, length=None, width=None, radius=None)  # type: ignore[type-var]
    contact = replace(settings.contact, robot_radius=radius)
    settings = replace(settings, robot=robot, contact=contact, bodies={})
    lead = settings.forecast.observed * settings.stride
    recordings, legs = [], []
    for number, each in enumerate(encounters):
        whole, steps = each.recording, len(each.real)
        since = whole.step - each.start
        keep = (since >= -lead) & (since < steps + settings.forecast.future * settings.stride)
        part = replace(whole, step=since + lead, name=f"{whole.name}{MARK}{number}")
        part = part.select(keep & np.isin(whole.agent, each.ids) if alone else keep)
        if not real:  # before and after the encounter too, or those parts would give it away
            own, move = part.agent == each.ids[0], (each.real[-1] - each.real[0]) / (steps - 1)
            part.position[own] = each.real[0] + move * (part.step[own, None] - lead)
        row = int(np.argmax((part.agent == each.ids[1]) & (part.step == lead)))
        recordings.append(part)
        legs.append(Leg(part, slice(row, row + steps)))
    ids = [f"{each.recording.name}@{each.start}~{each.ids[0]}" for each in encounters]
    suite = replace(as_suite(settings, legs, recordings), ids=ids)
    split, staged = encounters[0].recording.split, PerturbedSuite(suite, recordings, [])
    return World(
        source.scenario, settings, source.dataset, split, "encounters", suite, perturbed=staged
    )
