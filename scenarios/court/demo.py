"""Generated plays: five attackers come up the court, cut and pass, each guarded by a defender."""

import numpy as np

from trajsim.data.readers.nba import BALL, DEFENCE, HOOP_X, OFFENCE
from trajsim.datatypes.arrays import Array
from trajsim.datatypes.recording import Recording

from .layout import HALF_LENGTH, HALF_WIDTH

PLAYS, PLAYS_A_GAME = 300, 3
DURATION = 15.0  # seconds
ACCELERATION = 4.0  # m/s²
PASS_SPEED = 11.0  # m/s
CUTS_A_SECOND, PASSES_A_SECOND = 0.16, 0.35
# Points are complex numbers, x + iy. Corners, wings, top, elbows and blocks:
SPOTS = np.array([13 + 6.8j, 7.5 + 5.5j, 4.8 + 1.5j, 8.5 + 2.3j, 12 + 2j])
SPOTS = np.append(SPOTS, SPOTS.conj())
KINDS = np.array([OFFENCE] * 5 + [DEFENCE] * 5 + [BALL])


def generate(rng: np.random.Generator, dt: float) -> list[Recording]:
    """Generate `PLAYS` recordings, `dt` seconds a step, split by game."""
    paths = _simulate(rng, dt)
    step, agent = np.indices(paths.shape[1:]).reshape(2, -1)
    plays = []
    for number, path in enumerate(paths * rng.choice([-1, 1], (PLAYS, 1, 1))):
        game = number // PLAYS_A_GAME
        position = np.column_stack([path.real.ravel(), path.imag.ravel()])
        split = {0: "test", 1: "test", 2: "val"}.get(game % 10, "train")
        plays.append(
            Recording.from_rows(
                f"demo_{number}",
                dt,
                step,
                agent,
                position,
                KINDS[agent],
                split=split,
                group=str(game),
            )
        )
    return plays


def _simulate(rng: np.random.Generator, dt: float) -> Array:
    """(plays, steps, 11) positions, all attacking towards +x."""

    def scatter(metres: float) -> Array:
        return rng.normal(0, metres, (PLAYS, 5)) + 1j * rng.normal(0, metres, (PLAYS, 5))

    plays = np.arange(PLAYS)
    lanes = rng.permuted(np.tile(np.linspace(-5.5, 5.5, 5), (PLAYS, 1)), axis=1)
    attackers = rng.uniform(-9, 1, (PLAYS, 5)) + 1j * lanes
    position = np.hstack([attackers, attackers + rng.uniform(2, 5, (PLAYS, 5)) + scatter(0.4)])
    velocity = np.full_like(position, 2.0)
    spot = rng.permuted(np.tile(SPOTS, (PLAYS, 1)), axis=1)[:, :5] + scatter(0.6)
    pace, sag = rng.uniform(2.5, 5.0, (PLAYS, 5)), rng.uniform(0.15, 0.35, (PLAYS, 5))
    holder = attackers.real.argmin(1)
    ball = attackers[plays, holder]
    frames = []
    for _ in range(round(DURATION / dt)):
        frames.append(np.column_stack([position, ball]))
        attackers = position[:, :5]
        cuts = (attackers.real > 3) & (rng.random((PLAYS, 5)) < CUTS_A_SECOND * dt)
        spot = np.where(cuts, rng.choice(SPOTS, (PLAYS, 5)) + scatter(0.7), spot)
        pace = np.where(cuts, rng.uniform(1.5, 4.5, (PLAYS, 5)), pace)
        passes = rng.random(PLAYS) < PASSES_A_SECOND * dt
        holder = np.where(passes, rng.integers(5, size=PLAYS), holder)

        man = attackers + 0.4 * velocity[:, :5]
        guard = man + sag * (HOOP_X - man) + 0.1 * (ball[:, None] - man)
        wanted = np.hstack(
            [_limit(spot - attackers, pace), _limit(1.6 * (guard - position[:, 5:]), 5.2)]
        )
        apart = position[:, :, None] - position[:, None]
        apart += 0.3 * (velocity[:, :, None] - velocity[:, None])
        shove = (apart / (abs(apart) + 1e-9) * 14 * np.clip(1.2 - abs(apart), 0, 1)).sum(2)
        velocity = velocity + _limit((wanted - velocity) / 0.5 + shove, ACCELERATION) * dt
        position = position + velocity * dt
        position.real = position.real.clip(-HALF_LENGTH, HALF_LENGTH)
        position.imag = position.imag.clip(-HALF_WIDTH, HALF_WIDTH)
        ball = ball + _limit(position[plays, holder] + 0.35 - ball, PASS_SPEED * dt)
    return np.stack(frames, axis=1)


def _limit(vector: Array, length: Array | float) -> Array:
    return vector * length / np.maximum(abs(vector), length)
