"""A finished model, scored on a log that holds the target."""

import numpy as np
from msgspec.structs import replace

from cztrend.core.alert import AlertRule
from cztrend.errors import CztrendError
from cztrend.model.card import Card
from cztrend.model.phase import Phase
from cztrend.model.session import Model
from cztrend.payloads.headings import name_key
from cztrend.times import format_duration
from cztrend.units import split_name
from cztrend_training.data.labels import Timing
from cztrend_training.data.target import Target
from cztrend_training.data.truth import SCORED_AFTER_WINDOWS, Truth, label_runs, with_solves
from cztrend_training.evaluation.against import Side, compare_models
from cztrend_training.evaluation.metrics import CardScores, Metrics, Overlap, measure, score_both
from cztrend_training.evaluation.overlap import trained_on
from cztrend_training.evaluation.replay import Replay
from cztrend_training.evaluation.scores import Answers
from cztrend_training.evaluation.value import score_values
from cztrend_training.logs.reader import Log

_SCORED_ON = "the given logs, as the runtime would publish them"
_TRAINED_ON_ALL = "it trained on these logs, so their scores say nothing of new ones; evaluate it on other runs"
# Fewer labelled windows than this, in window lengths, tell less than the solves of other runs do.
_FEWEST_LABELLED = 15


def _label(card: Card, log: Log, target: Target) -> Truth:
    """Return the true trends or, where the target's points are too far apart for them, those points."""
    timing = Timing.of(card)
    truth = label_runs(log.runs, target, timing, card.deadband)
    if target.solves and truth.scored.sum() < _FEWEST_LABELLED * timing.window_cells:
        truth = with_solves(truth, log.runs, target, timing)
    if not truth.scored.any():
        behind, ahead = format_duration(SCORED_AFTER_WINDOWS * timing.window_ms), format_duration(timing.window_ms)
        raise CztrendError(
            f"too little data: no cell has {behind} of its run behind it and {ahead} of {target.name} ahead; "
            "give longer logs"
        )
    return truth


def _require_comparable(*cards: Card) -> None:
    if len({(name_key(split_name(card.target)[0]), card.step_ms, card.window_cells) for card in cards}) > 1:
        one, other = (
            f"{card.target} over {format_duration(Timing.of(card).window_ms)} by {format_duration(card.step_ms)}"
            for card in cards
        )
        raise CztrendError(
            f"the models answer different questions, one about {one} and the other about {other}; "
            "give --against a model of the same target, --window and --step, or evaluate each alone"
        )


def evaluate_model(
    model: Model, log: Log, target: str, *, phase: Phase | None, rule: AlertRule, against: Model | None = None
) -> tuple[Metrics, Truth, Answers]:
    """Score the answers that the runtime would publish, so that a withheld trend counts as wrong.

    The windows that the model trained on are left out. If there are no others they are scored, but do not pass.
    """
    card = model.card
    if against:
        _require_comparable(card, against.card)
    points, notes = Target(log.runs, target, Timing.of(card)), log.notes
    notes += points.notes

    def play(one: Model) -> tuple[Side, Truth, dict[str, float]]:
        """Return its side, the truth in which only new cells are scored, and its statuses in those."""
        replay, stored_card = Replay(one, log, phase=phase, rule=rule), one.stored_card()
        labelled = _label(one.card, log, points)
        seen = trained_on(stored_card, log, labelled)
        truth = labelled.without(seen) if (labelled.scored & ~seen).any() else labelled
        answers, statuses = replay.published(log.runs, truth)
        return Side(one.digest, labelled, answers, seen, stored_card.training_runs is not None), truth, statuses

    own, truth, statuses = play(model)
    trained = own.truth.scored & own.seen
    overlap = Overlap(
        runs=[log.runs[position].name for position in np.unique(truth.run[trained])],
        windows=int(trained.sum()),
        everything=bool(np.array_equal(trained, own.truth.scored)),
        fully_checked=own.lists_its_runs,
    )
    scores = score_both(truth, own.answers)
    used = {name_key(name) for name in (*card.names, target)}
    left_out = log.left_out | {name: "is not an input of the model" for name in log.names if name_key(name) not in used}
    if not truth.solves and points.solves:
        notes.append(f"{points.solves:,} solves of runs without a dense {target} are in no score; evaluate those alone")

    metrics = measure(
        card, log.runs, truth, own.answers, scores, scored_on=_SCORED_ON, left_out=left_out, notes=notes, rule=rule
    )
    metrics.model, metrics.statuses = model.digest, statuses
    metrics.card, metrics.training_overlap = CardScores(*card.verdicts), overlap
    if card.value and card.value.fit:
        metrics.value_on_logs = score_values(truth, own.answers.values)
        metrics.value_on_logs.fit &= not overlap.everything
    if overlap.everything:
        for one in scores:
            one.verdict = replace(one.verdict, fit=False, conclusive=False, reason=_TRAINED_ON_ALL)
    elif truth.solves:  # the cells that it trained on have a count of their own
        metrics.data.without_target -= overlap.windows
    else:
        metrics.data.at_edges -= overlap.windows
    if against:
        metrics.against = compare_models(own, play(against)[0], [run.furnace for run in log.runs])
    return metrics, truth, own.answers
