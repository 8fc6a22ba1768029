"""The charts of a model's report, of the audit and of the ingots."""

import numpy as np

from cztrend.times import HOUR_MS
from cztrend_training.data.audit import Audit
from cztrend_training.data.dataset import thin
from cztrend_training.data.truth import NOW, Truth
from cztrend_training.evaluation.alerts import true_change
from cztrend_training.evaluation.changes import find_pairs
from cztrend_training.evaluation.ingots.lengths import ABOVE, BELOW, NOT_JUDGED, UNCERTAIN, WITHIN, Limits
from cztrend_training.evaluation.ingots.survey import Finding
from cztrend_training.evaluation.metrics import Metrics
from cztrend_training.evaluation.scores import Answers
from cztrend_training.report.html import BLACK, BLUE, COLOURS, GREY, NAVY, ORANGE, PALE_BLUE, RED
from cztrend_training.report.svg import STRIP_HEIGHT, Axis, Chart, Layer, Panel, band, boxes, dots, line, strip

_FAINT = "33"  # after a colour, it makes that a fifth as strong
VERDICT_COLOURS = {WITHIN: "#7cc497", ABOVE: RED, BELOW: "#1f5fa8", UNCERTAIN: "#f3d27a", NOT_JUDGED: GREY}
_SMALL_HEIGHT, _SQUARE_HEIGHT = 80, 280
_MOST_RUNS, _MOST_POINTS = 12, 200
_WHOLE_AXIS = np.array([-np.inf, np.inf])


def _estimate(x: np.ndarray, values: np.ndarray) -> list[Layer]:
    """Draw (n_cells, 3) low ends, values and high ends."""
    low, value, high = values.T
    return [band(x, low, high, PALE_BLUE, "90 % interval"), line(x, value, NAVY, "estimate")]


def _classes(title: str, edges: np.ndarray, codes: np.ndarray) -> Panel:
    return Panel(title, [strip(edges, codes == code, colour) for code, colour in enumerate(COLOURS)], STRIP_HEIGHT)


def _beside_diagonal(title: str, label: str, layers: list[Layer], axis: Axis) -> Chart:
    diagonal = Layer("dashes", np.array(axis), np.array(axis), GREY)
    return Chart([Panel(title, [diagonal, *layers], _SQUARE_HEIGHT)], Axis.around(diagonal.x), label, marks=6)


def timeline(truth: Truth, answers: Answers, rows: np.ndarray) -> Chart:
    """Draw some consecutive `rows` of one run: the target, its true and estimated change, and the classes."""
    hours = (truth.times[rows] - truth.times[truth.rows(truth.run[rows[0]]).start]) / HOUR_MS
    edges = np.append(hours[0] - truth.timing.step_ms / HOUR_MS, hours)
    true, (said, forecast) = truth.trends[rows, NOW], answers.trends[rows].T
    # A forecast is drawn at the time that it speaks of, so that it lines up with the truth.
    foretold = np.append(np.zeros(truth.timing.window_cells), forecast)[: len(rows)]

    value = _estimate(hours, answers.values[rows])
    change = [
        boxes((-np.inf, np.inf), (-truth.deadband, truth.deadband), GREY + _FAINT, "dead band"),
        line(hours, np.where(said > 0, answers.change[rows], np.nan), NAVY, "estimate"),
    ]
    classes = [_classes("predicted", edges, said), _classes("forecast", edges, foretold)]
    if truth.solves:
        points = truth.solves.take((truth.solves.rows >= rows[0]) & (truth.solves.rows <= rows[-1]))
        value.append(dots(np.interp(points.rows, rows, hours), points.values, ORANGE, "solves"))
    else:
        value.append(line(hours, truth.target[rows], ORANGE, "true"))
        change.append(line(hours, np.where(true > 0, true_change(truth)[rows], np.nan), ORANGE, "true"))
        classes.insert(0, _classes("true", edges, true))
    panels = [Panel("target", value), Panel("change over the window", change), *classes]
    return Chart(panels, Axis(edges[0], edges[-1]), "hours into the run")


def changes(truth: Truth, answers: Answers) -> Chart:
    """Draw the model's change between each pair of solves against the real one."""
    pairs = find_pairs(truth)
    layers, axis = [dots(pairs.change, pairs.predicted(answers, NOW)[0], BLUE)], Axis.around(pairs.change)
    return _beside_diagonal("the model's change", "real change between two solves", layers, axis)


def reliability(metrics: Metrics) -> Chart:
    """Draw how often each trend was right, against the confidence that it stated."""
    layers = []
    for name, scores, colour in (("trend", metrics.trend, BLUE), ("next_trend", metrics.next_trend, ORANGE)):
        bins = [(b.confidence, b.accuracy) for b in scores.calibration if b.windows >= 0.005 * scores.windows]
        confidence, accuracy = 100 * np.reshape(bins, (-1, 2)).T
        layers += [line(confidence, accuracy, colour, name), dots(confidence, accuracy, colour)]
    return _beside_diagonal("was right (%)", "stated confidence (%)", layers, Axis(0, 100))


def audited_points(audit: Audit) -> list[Chart]:
    """Draw each run's points beside what the sensors show. Of many runs, the most doubtful are drawn."""
    by_doubt = sorted(range(len(audit.runs)), key=lambda i: (-audit.ingots[i].outliers, -(audit.ingots[i].error or 0)))
    charts = []
    for position in sorted(by_doubt[:_MOST_RUNS]):
        run, layers = audit.runs[position], []
        if held_out := audit.held_out.get(position):
            layers.append(dots(held_out.times, held_out.expected, PALE_BLUE, style="big-dots"))
        times, values = (thin(array, _MOST_POINTS) for array in run.readings(audit.target))
        left_out = thin(audit.outliers.get(position, np.zeros(0)), _MOST_POINTS)
        layers += [
            dots(times, values, BLACK),
            boxes((left_out, left_out), (-np.inf, np.inf), RED)._replace(style="line"),
        ]
        in_hours = [layer._replace(x=(layer.x - run.times[0]) / HOUR_MS) for layer in layers]
        along = Axis(0, run.duration_ms / HOUR_MS or 1)
        charts.append(Chart([Panel(run.name, in_hours, _SMALL_HEIGHT)], along, "hours", marks=5))
    return charts


def _verdict_layers(finding: Finding) -> dict[str, Layer]:
    edges = np.array([0, *(row.stop for row in finding.lengths)])
    given = np.array([row.verdict for row in finding.lengths])
    return {verdict: strip(edges, given == verdict, colour) for verdict, colour in VERDICT_COLOURS.items()}


def verdicts(finding: Finding) -> Panel:
    """Draw an ingot's cut list as a strip."""
    return Panel(f"the verdicts along {finding.ingot.name}", list(_verdict_layers(finding).values()), STRIP_HEIGHT)


def along_ingot(finding: Finding, limits: Limits | None, v_over_g: str, target: str, position: str) -> Chart:
    """Draw v/G, the target's value and the trend along an ingot. The last three arguments are the axes' titles."""
    ingot, x, panels = finding.ingot, finding.ingot.edges[1:], []
    by_verdict = _verdict_layers(finding)
    shaded = [by_verdict[verdict] for verdict in (ABOVE, BELOW, NOT_JUDGED) if limits]
    shades = [layer._replace(colour=layer.colour + _FAINT) for layer in shaded]
    if ingot.cells["v_over_g"].count():
        layers = _estimate(x, ingot.cells["v_over_g_low", "v_over_g", "v_over_g_high"].to_numpy())
        for limit, label in zip(limits or (), ("limits", ""), strict=False):
            layers.append(Layer("dashes", _WHOLE_AXIS, np.full(2, limit), RED, label))
        panels.append(Panel(v_over_g, shades + layers))
    if ingot.cells["value"].count():
        positions, known = thin(ingot.points.T, _MOST_POINTS).T
        layers = _estimate(x, ingot.cells["value_low", "value", "value_high"].to_numpy())
        panels.append(Panel(target, [*shades, *layers, dots(positions, known, ORANGE, "known points")]))
    trends = _classes("trend", ingot.edges, ingot.cells["trend"].fill_null(0).to_numpy())
    return Chart([*panels, trends], Axis(0, ingot.length), position)
