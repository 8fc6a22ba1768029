"""Choose the alert's default limit, and score an alert rule on a log."""

from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from cztrend.core.alert import Alert, AlertRule
from cztrend.times import DAY_MS
from cztrend_training.data.truth import NOW, SLOPE, Truth
from cztrend_training.evaluation.scores import Answers

EPISODE_PERCENTILE = 99.0
# An estimate of a large change falls short of it. So the limit on the estimate is the highest of these shares of
# the episodes' limit that catches nearly all episodes, unless that gives too many advisories, or false ones.
# Validation has few episodes, so it must catch 95 % for 85 % to be likely on new runs; likewise for the false tenth.
_LIMIT_SHARES = (0.95, 0.9, 0.85, 0.8, 0.75, 0.7, 0.65, 0.6)
_CAUGHT_SHARE, _MOST_FALSE, _ADVISORIES_PER_EPISODE = 0.95, 0.05, 3.0
# An advisory is false if the target never moved by this share of the episodes' limit in its direction.
_FALSE_SHARE = 0.5
_LARGEST = 5
_SIGNS = {"rising": 1, "falling": -1}


class Advisories(Struct, kw_only=True):
    """How an alert rule did. An episode is what the rule makes of the true target, at `episode_limit`."""

    limit: float
    episode_limit: float
    on_delay_min: float
    off_delay_min: float
    days: float
    advisories: int
    per_day: float
    false: int
    episodes: int
    missed: int
    largest: int  # how many of the largest episodes were looked at
    largest_caught: int
    median_delay_min: float | None  # from the true change passing the limit to the advisory


class _Spell(NamedTuple):
    """The rows in which an alert was on, and its direction."""

    start: int
    stop: int
    sign: int


def true_change(truth: Truth) -> np.ndarray:
    """Return the (n_cells,) change over each window, which runs from u = -1 to 1."""
    return 2 * np.nan_to_num(truth.shapes[:, NOW, SLOPE])


def choose_limits(truth: Truth, answers: Answers) -> tuple[float, float]:
    """Return the limit on the estimated change, and that on the true one. `answers` must be held-out ones."""
    sizes = np.abs(true_change(truth)[truth.trends[:, NOW] > 0])
    episode_limit = float(f"{max(np.percentile(sizes, EPISODE_PERCENTILE), truth.deadband):.4g}")
    # No limit could catch an episode in a run that has no answers.
    truth, chosen = truth.without(~np.isin(truth.run, truth.run[answers.trends[:, NOW] > 0])), None
    for share in _LIMIT_SHARES:
        limit = float(f"{share * episode_limit:.4g}")
        rule = AlertRule.of(limit, window_cells=truth.timing.window_cells, step_ms=truth.timing.step_ms)
        found = score_advisories(truth, answers, rule, episode_limit)
        too_many = found.advisories > _ADVISORIES_PER_EPISODE * max(found.episodes, _LARGEST)
        if chosen and (too_many or found.false > _MOST_FALSE * found.advisories):
            break
        chosen = found
        if found.episodes - found.missed >= _CAUGHT_SHARE * found.episodes:
            break
    assert chosen
    return chosen.limit, episode_limit


def _spells(rule: AlertRule, trends: np.ndarray, change: np.ndarray) -> list[_Spell]:
    """Follow the rule through one run's (n_cells,) trends and changes."""
    alert, spells = Alert(rule), list[_Spell]()
    if np.abs(change).max(initial=0) < rule.limit:
        return spells
    for row, (trend, size) in enumerate(zip(trends.tolist(), change.tolist(), strict=True)):
        if sign := _SIGNS.get(alert.update(trend, size)):
            if spells and spells[-1].sign == sign and row - spells[-1].stop < rule.off_cells:
                spells[-1] = spells[-1]._replace(stop=row + 1)
            else:
                spells.append(_Spell(row, row + 1, sign))
    return spells


def score_advisories(truth: Truth, answers: Answers, rule: AlertRule, episode_limit: float | None = None) -> Advisories:
    """Score the rule over the scored cells. `episode_limit` defaults to its own."""
    actual, episode_rule = true_change(truth), replace(rule, limit=episode_limit or rule.limit)
    step_ms, window_cells = truth.timing.step_ms, truth.timing.window_cells
    cells = raised = false = 0
    episodes: list[tuple[float, int | None]] = []  # each one's size, and the cells until its advisory if there was one
    for position in np.unique(truth.run[truth.scored]):
        rows = truth.rows(position)
        known, change = truth.scored[rows], actual[rows]
        cells += int(known.sum())
        said = _spells(rule, answers.trends[rows, NOW] * known, answers.change[rows])
        raised += len(said)
        for start, stop, sign in said:
            false += (sign * change[max(start - window_cells, 0) : stop]).max() < _FALSE_SHARE * episode_rule.limit
        for start, stop, sign in _spells(episode_rule, truth.trends[rows, NOW] * known, change):
            began = start - rule.on_cells + 1
            delays = (s.start - began for s in said if s.sign == sign and s.start < stop and s.stop > began)
            episodes.append(((sign * change[began:stop]).max(), next(delays, None)))
    caught = [delay for _, delay in episodes if delay is not None]
    largest = sorted(episodes, key=lambda episode: -episode[0])[:_LARGEST]
    days, minutes = cells * step_ms / DAY_MS, step_ms / 60_000
    return Advisories(
        limit=rule.limit,
        episode_limit=episode_rule.limit,
        on_delay_min=rule.on_cells * minutes,
        off_delay_min=rule.off_cells * minutes,
        days=days,
        advisories=raised,
        per_day=raised / days if days else 0.0,
        false=int(false),
        episodes=len(episodes),
        missed=len(episodes) - len(caught),
        largest=len(largest),
        largest_caught=sum(delay is not None for _, delay in largest),
        median_delay_min=float(np.median(caught)) * minutes if caught else None,
    )
