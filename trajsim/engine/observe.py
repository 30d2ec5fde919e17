"""Building the Observation and the History, which agents and predictors see, from a state."""

from typing import cast

import torch
from torch import Tensor
from torch.nn import functional

from trajsim._util import noise
from trajsim._util.trees import replaced
from trajsim._util.vectors import vector
from trajsim.datatypes.forecast import Forecast, ForecastCache, History, last_move
from trajsim.datatypes.observation import Observation, Others
from trajsim.datatypes.route import Route
from trajsim.datatypes.state import NOBODY, SimState, State
from trajsim.datatypes.timeline import AGE, AGENT, KIND
from trajsim.engine.engine import Engine
from trajsim.sensors.sensor import Percept, perceive


def nearest(engine: Engine, state: State, percept: Percept) -> Tensor:
    """(B, N) slots, nearest first over the ground, then empty ones. Ties go to the lower slot."""
    settings, slots = engine.settings, percept.tags.shape[-1]
    x, y, *_ = (percept.trail[:, -1] - state.robot.position[..., None]).unbind(1)
    squared = (x * x + y * y + 1e-6).masked_fill(percept.tags[:, AGE] < 0, 1e30)
    # The slot takes the place of the distance's last bits, so that keys differ and carry it along.
    bits = (1 << (slots - 1).bit_length()) - 1
    key = squared.view(torch.int32) & ~bits | torch.arange(
        slots, device=x.device, dtype=torch.int32
    )
    least = _smallest(key.view(torch.float32), min(settings.neighbours, slots))
    return (least.view(torch.int32) & bits).long()


def observe(engine: Engine, whole: SimState, for_planning: bool) -> Observation:
    """The Observation of a state. It has a history and a noise key only `for_planning`."""
    state, cache = whole.scene, whole.forecast
    settings, episodes, episode = engine.settings, engine.episodes, state.episode
    slot = nearest(engine, state, percept := perceive(state))
    tags = percept.tags.gather(2, slot[:, None].expand(-1, 3, -1))
    age = tags[:, AGE]
    valid = age >= 0
    now, move = _motion(engine, percept, slot, age)
    others = Others(
        valid=valid,
        id=tags[:, AGENT] * valid,
        kind=tags[:, KIND].long(),
        radius=engine.radii[tags[:, KIND]] * valid,
        position=now * valid[..., None],
        velocity=move / settings.dt,
    )
    if state.body is not None:
        others = _with_bodies(engine, state, slot, others)
    forecast_age = (state.step - (state.step if cache is None else cache.step)) * settings.dt
    wind = engine.timeline.context[engine.frame(episode, state.step)]
    return Observation(
        settings=settings,
        terrain=engine.terrain,
        layout=episodes.layout[episode],
        step=state.step,
        time_left=(episodes.limit[episode] - state.step) * settings.dt,
        key=_key(engine, state) if for_planning else state.seed,
        robot=state.robot,
        route=Route(episodes.route[episode]),
        route_length=episodes.length[episode],
        waypoint=state.waypoint,
        pace=episodes.pace[episode],
        wind=wind,
        others=others,
        history=history_of(engine, state, percept, slot)
        if for_planning and engine.history
        else None,
        forecast=None if cache is None else _recall(engine, state, cache, slot, age, others),
        forecast_age=forecast_age,
        running=whole.running,
        lidar=None
        if engine.lidar is None
        else engine.lidar.scan(
            engine.viewpoint(state), noise.mix(_key(engine, state), noise.LIDAR)
        ),
        conduct=state.conduct,
    )


def history_of(engine: Engine, state: State, percept: Percept, slot: Tensor) -> History:
    """The past of the agents in (B, N) slots, at the predictor's step."""
    stride, tags = engine.settings.stride, percept.tags
    seen = _seen(engine, percept, slot, stride)
    return History(
        position=_gather_trail(percept.trail[:, ::stride], slot) * seen[..., None],
        seen=seen,
        id=tags[:, AGENT].gather(1, slot),
        kind=tags[:, KIND].gather(1, slot).long(),
        context=engine.timeline.context[engine.frame(state.episode, state.step)],
        key=noise.mix(_key(engine, state), noise.PREDICTOR),
        dt=engine.settings.forecast.dt,
    )


def with_robot(engine: Engine, state: State, history: History) -> History:
    """The history with the robot as a last agent, who starts with one step from its velocity."""
    stride = engine.settings.stride
    seen = state.step[:, None] + stride + engine.trail_offsets[::stride] >= 0
    position = state.robot_trail[:, ::stride] * seen[..., None]
    return replaced(
        history,
        position=torch.cat([history.position, position[:, None]], 1),
        seen=torch.cat([history.seen, seen[:, None]], 1),
        id=functional.pad(history.id, (0, 1), value=NOBODY),
        kind=torch.cat([history.kind, engine.episodes.kind[state.episode, None]], 1),
    )


def _with_bodies(engine: Engine, state: State, slot: Tensor, others: Others) -> Others:
    """The others with their headings and sizes, which are as late as their positions."""
    body, latency = state.body, engine.settings.latency
    assert body is not None and engine.timeline.body is not None
    if latency:
        body = engine.timeline.body[engine.frame(state.episode, state.step - latency).clamp(min=0)]
    body = body.gather(2, slot[:, None].expand(-1, 3, -1)) * others.valid[:, None]
    half_length, half_width, heading = body.unbind(1)
    is_box = half_length > 0
    halves = [torch.where(is_box, half, others.radius) for half in (half_length, half_width)]
    radius = torch.where(is_box, half_length.hypot(half_width), others.radius)
    return replaced(others, radius=radius, heading=heading, size=2 * vector(halves))


def _seen(engine: Engine, percept: Percept, slot: Tensor, stride: int) -> Tensor:
    """(B, N, L / stride) at which steps of the trail each agent was there, and was detected."""
    seen = percept.tags[:, AGE].gather(1, slot)[..., None] + engine.trail_offsets[::stride] >= 0
    if percept.detected is None:
        return seen
    return seen & _gather_trail(percept.detected[:, ::stride, None], slot)[..., 0]


def _motion(engine: Engine, percept: Percept, slot: Tensor, age: Tensor) -> tuple[Tensor, Tensor]:
    """(B, N, D) where they are, and the metres a step since they were last seen."""
    if percept.detected is None:
        before, now = (
            vector([plane.gather(1, slot) for plane in percept.trail[:, step].unbind(1)])
            for step in (-2, -1)
        )
        return now, (now - before) * (age > 0)[..., None]
    trail = _gather_trail(percept.trail, slot)
    return trail[:, :, -1], last_move(trail, _seen(engine, percept, slot, 1))


def _key(engine: Engine, state: State) -> Tensor:
    return noise.mix(engine.key(state), state.step)


def _gather_trail(trail: Tensor, slot: Tensor) -> Tensor:
    """(B, L, D, S) to (B, N, L, D)."""
    return trail.gather(3, slot[:, None, None].expand(*trail.shape[:3], -1)).permute(0, 3, 1, 2)


def _recall(
    engine: Engine, state: State, cache: ForecastCache, slot: Tensor, age: Tensor, others: Others
) -> Forecast:
    """The cached forecast in the neighbours' present order; constant velocity for new ones."""
    settings, since = engine.settings, (state.step - cache.step)[:, None]
    scenes, samples, agents, steps, dimensions = cache.position.shape
    same = slot[:, :, None] == cache.slot[:, None]
    source = (same * torch.arange(agents, device=slot.device)).amax(2)
    known = same.any(2) & (age >= since)  # a younger track has only taken over the slot
    first = torch.arange(scenes * samples, device=slot.device).view(scenes, samples, 1) * agents
    source = (first + source[:, None]).flatten()

    def carried(values: Tensor, otherwise: Tensor) -> Tensor:
        kept = values.flatten(0, 2).index_select(0, source).view(scenes, samples, agents, -1)
        return torch.where(known[:, None, :, None], kept, otherwise).view_as(values)

    # Constant velocity, written along the flat axis of steps and coordinates so that it vectorises.
    flat = torch.arange(steps * dimensions, device=slot.device) + 0.5
    ahead = (flat / dimensions).floor()
    seconds = ((ahead + 1) * settings.forecast.dt - since * settings.dt)[:, None]
    axes = others.position[..., None].unbind(2), others.velocity[..., None].unbind(2)
    straight = sum(
        torch.where((flat - ahead * dimensions).floor() == axis, now + speed * seconds, 0)
        for axis, (now, speed) in enumerate(zip(*axes, strict=True))
    )
    position, radius = carried(cache.position, cast(Tensor, straight)[:, None]), cache.radius
    if radius is not None:  # a newcomer is as uncertain as anyone in the scene
        in_use = torch.where((cache.slot >= 0)[:, None, :, None], radius, 0)
        radius = carried(radius, in_use.amax((1, 2), keepdim=True))
    own = cache.own_weight
    if own is not None:
        own = carried(own, cache.weight[..., None, None])
    made = Forecast(position, cache.weight, others.valid, settings.forecast.dt)
    return replaced(made, radius=radius, own_weight=own, newcomers=cache.newcomers)


def _smallest(key: Tensor, count: int) -> Tensor:
    """The least `count` of each row's distinct values, in order."""
    if not (torch.compiler.is_compiling() and key.is_cpu):
        return key.topk(count, largest=False).values
    # The compiler leaves `topk` to a scalar library kernel. Ranking by counting vectorises, and so
    # do repeated minima, which are the faster for long rows.
    if key.shape[1] <= 128:
        rank = torch.where(key[:, :, None] < key[:, None], 1.0, 0.0).sum(1)
        place = torch.arange(count, dtype=rank.dtype)
        return torch.where(rank[:, :, None] == place, key[:, :, None], 0).sum(1)
    found = [key.amin(1, keepdim=True)]
    for _ in range(count - 1):
        found.append(torch.where(key > found[-1], key, torch.inf).amin(1, keepdim=True))
    return torch.cat(found, 1)
