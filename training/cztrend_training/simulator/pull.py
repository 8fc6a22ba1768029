"""One simulated pull: the puller under its control loops and its operator, as its sensors log it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cztrend.errors import CztrendError
from cztrend_training.simulator.puller import MELTING_POINT, NOMINAL_HEATER, NOMINAL_POWER, Drive, Puller

INTERVAL_MS = 10_000
MAX_HOURS = 60
TARGET = "gradient"
DEADBAND = 0.01  # K/mm; it leaves about half of the windows stable
FIRST_START_MS = 1_767_592_800_000  # 2026-01-05 06:00 UTC

# The paper's Table 1: each signal's noise, and the decimals that it is logged with.
SENSORS = {
    "heater_temperature": (0.12, 2),
    "melt_surface_temperature": (0.15, 2),
    "main_heater_power": (0.03, 3),
    "crystal_diameter": (0.04, 3),
    "average_growth_rate": (0.0006, 5),
    "crystal_rotation": (0.004, 3),
    "crucible_rotation": (0.003, 3),
    "secondary_heater_power": (0.01, 3),
    "crystal_lift": (0.001, 4),
    "crucible_lift": (0.0004, 5),
    "crystal_weight": (0.01, 3),
    "magnet_position": (0.0, 1),
    "melt_level": (0.03, 3),
    "heater_resistance": (2e-6, 7),
}

_MINUTES = INTERVAL_MS / 60_000
_DIAMETER, _SPEED = 300.0, 0.5
# Diameter -> pull speed, on the radius's error and its rate; and pull speed -> heater, far slower.
_PULL_PER_MM, _PULL_PER_MM_PER_MIN, _PULL_RESET_MIN = 0.04, 0.5, 120.0
_POWER_PER_SPEED, _POWER_RESET_MIN = 6.0, 150.0
_GAP_MIN, _GAP_SPEED = 8.0, 0.06
# What an operator changes: the usual size of a move, and how far from nominal it may end.
_MOVES = {"power": (0.5, 1.2), "speed": (0.025, 0.05), "gap": (1.5, 3.0), "secondary": (0.5, 1.0), "magnet": (5, 15)}
_MINUTES_BETWEEN_MOVES = 75.0


class Move(NamedTuple):
    row: int
    kind: str  # a key of _MOVES
    size: float


@dataclass
class Pull:
    times: np.ndarray
    columns: dict[str, np.ndarray]  # the sensors, and last the gradient
    moves: list[Move]


def _operator(rows: int, rng: np.random.Generator) -> list[Move]:
    moves, reached, row = [], dict.fromkeys(_MOVES, 0.0), 0
    while (row := row + 1 + int(rng.exponential(_MINUTES_BETWEEN_MOVES) / _MINUTES)) < rows:
        kind = str(rng.choice(list(_MOVES), p=[0.3, 0.2, 0.3, 0.1, 0.1]))
        usual, limit = _MOVES[kind]
        size = usual * rng.uniform(0.4, 1.4) * rng.choice([-1, 1])
        size = -size if abs(reached[kind] + size) > limit else size
        reached[kind] += size
        moves.append(Move(row, kind, size))
    return moves


def _wander(rows: int, sd: float, minutes: float, rng: np.random.Generator) -> list[float]:
    """A smooth random disturbance."""
    kernel = np.arange(round(6 * minutes / _MINUTES)) * _MINUTES / minutes
    kernel = kernel * np.exp(-kernel)
    return (
        np.convolve(rng.normal(size=rows + len(kernel) - 1), kernel, "valid") * sd / np.linalg.norm(kernel)
    ).tolist()


def simulate_pull(seed: int, *, hours: float, start_ms: int = FIRST_START_MS, moves: list[Move] | None = None) -> Pull:
    """`moves` take the place of the random operator's."""
    if not 0 < hours <= MAX_HOURS:
        raise CztrendError(f"a simulated pull lasts up to {MAX_HOURS} hours, as its charge then runs low")
    rng, rows = np.random.default_rng(seed), max(round(hours * 60 / _MINUTES), 1)
    convection, cooling = _wander(rows, 0.5, 12, rng), _wander(rows, 0.001, 45, rng)
    noise = rng.normal(size=(rows, len(SENSORS))) * [sd for sd, _ in SENSORS.values()]
    moves = _operator(rows, rng) if moves is None else moves
    due = {move.row: move for move in moves}
    puller = Puller(diameter=_DIAMETER, speed=_SPEED)
    asked = dict.fromkeys(_MOVES, 0.0)
    seen = rate = pull_reset = power_reset = 0.0
    average, table = _SPEED, np.empty((rows, len(SENSORS) + 1))
    for row, camera in enumerate((noise[:, list(SENSORS).index("crystal_diameter")] / 2).tolist()):
        if move := due.get(row):
            asked[move.kind] += move.size
        change = (puller.radius + camera - _DIAMETER / 2 - seen) / 1.5  # the camera's filter, in minutes
        seen, rate = seen + _MINUTES * change, rate + _MINUTES * (change - rate) / 3
        pull_reset += _MINUTES * _PULL_PER_MM * seen / _PULL_RESET_MIN
        pull = _SPEED + _PULL_PER_MM * seen + _PULL_PER_MM_PER_MIN * rate + pull_reset
        average += _MINUTES * (pull - average) / 15
        too_fast = _POWER_PER_SPEED * (average - _SPEED - asked["speed"])
        power_reset += _MINUTES * too_fast / _POWER_RESET_MIN
        power = NOMINAL_POWER + too_fast + power_reset + asked["power"]
        closing = max(min((puller.gap - asked["gap"]) / _GAP_MIN, _GAP_SPEED), -_GAP_SPEED)
        lift = puller.sinking(pull) + closing
        # The crystal rises with the melt's surface, so that a gap move does not stretch the meniscus.
        flow = convection[row] + 0.01 * asked["magnet"]
        puller.advance(Drive(pull + closing, lift, power, asked["secondary"], flow, cooling[row]), _MINUTES)
        table[row] = (
            *(NOMINAL_HEATER + puller.heater, MELTING_POINT + puller.superheat, power, 2 * puller.radius, average),
            *(10.0, 5.0, 12.0 + asked["secondary"], pull + closing, lift, puller.weight, 100 + round(asked["magnet"])),
            *(-40.0 - puller.gap, 0.0215 * (1 + 3e-4 * puller.heater), puller.gradient),
        )
    columns = {name: (table[:, i] + noise[:, i]).round(digits) for i, (name, (_, digits)) in enumerate(SENSORS.items())}
    return Pull(start_ms + INTERVAL_MS * np.arange(rows), columns | {TARGET: table[:, -1].round(6)}, moves)
