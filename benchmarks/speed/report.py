"""The benchmark's printed results."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from benchmarks.speed.limit import Limit
from benchmarks.speed.measurement import Measurement

OURS = "tfengine"

# Larger updates spread the fixed cost of a step, so a wider gap would bias the ratio.
_UPDATE_TOLERANCE = 0.05
_LENGTH_TOLERANCE = 0.02

HEADER = (
    f"{'round':<7}{'trainer':<12}{'device':<7}{'tokens/s':>9}{'per update':>12}{'real':>7}"
    f"{'parameters':>12}{'first step':>12}{'peak MB':>9}{'sentences/s':>13}{'length':>8}"
)


@dataclass(frozen=True)
class Round:
    runs: Mapping[str, Measurement]
    limit: Limit  # The best of the readings between its runs.


Figure = Callable[[Round, str], float | None]


def format_run(round_number: int, trainer: str, run: Measurement) -> str:
    return (
        f"{round_number:<7}{trainer:<12}{run.device:<7}{run.tokens_per_second:>9,.0f}"
        f"{run.tokens_per_update:>12,.0f}{run.real_share:>7.1%}{run.parameters:>12,}"
        f"{run.first_step_seconds:>10.1f} s{run.peak_bytes / 1e6:>9,.0f}"
        f"{_number(run.sentences_per_second, ',.1f'):>13}{_number(run.output_length, '.1f'):>8}"
    )


def format_limit(round_number: int, limit: Limit) -> str:
    rate = f"{limit.flops_per_second / 1e9:,.0f} GFLOP/s"
    return f"{round_number:<7}{'product':<12}{limit.device:<7}{rate:>17}"


def format_summary(rounds: Sequence[Round], flops_per_token: float | None) -> str:
    """A Markdown table. Ratios are taken within a round, because a machine's speed drifts."""
    names = list(rounds[0].runs)
    rows = [["Median (range)", *names], ["---"] * (1 + len(names))]
    for title, form, figure in _figures(flops_per_token):
        cells = [_spread([figure(each, name) for each in rounds], form) for name in names]
        if set(cells) != {"-"}:
            rows.append([title, *cells])
    table = [f"| {' | '.join(row)} |" for row in rows]
    warnings = [warning for name in names for warning in _warnings(rounds, name)]
    return "\n".join([*table, *warnings])


def _figures(flops_per_token: float | None) -> list[tuple[str, str, Figure]]:
    def plain(key: str) -> Figure:
        return lambda each, name: getattr(each.runs[name], key)

    def ratio(key: str) -> Figure:
        def figure(each: Round, name: str) -> float | None:
            theirs = getattr(each.runs[name], key)
            return getattr(each.runs[OURS], key) / theirs if theirs and name != OURS else None

        return figure

    def share(each: Round, name: str) -> float | None:
        if flops_per_token is None or each.runs[name].device != each.limit.device:
            return None
        return each.runs[name].tokens_per_second * flops_per_token / each.limit.flops_per_second

    return [
        ("Real target tokens a second", ",.0f", plain("tokens_per_second")),
        ("tfengine's training speed over it", ".2f", ratio("tokens_per_second")),
        ("Share of the matrix-product limit", ".0%", share),
        ("Seconds to the first step", ".1f", plain("first_step_seconds")),
        ("Peak memory, MB", ",.0f", lambda each, name: each.runs[name].peak_bytes / 1e6),
        ("Sentences decoded a second", ",.1f", plain("sentences_per_second")),
        ("tfengine's decoding speed over it", ".2f", ratio("sentences_per_second")),
        ("Mean output length", ".1f", plain("output_length")),
        ("Real target tokens in an update", ",.0f", plain("tokens_per_update")),
        ("Real share of positions", ".1%", plain("real_share")),
    ]


def _warnings(rounds: Sequence[Round], name: str) -> list[str]:
    pairs = [(each.runs[name], each.runs[OURS]) for each in rounds]
    warnings = []
    gap = median(a.tokens_per_update / b.tokens_per_update for a, b in pairs) - 1
    if abs(gap) > _UPDATE_TOLERANCE:
        warnings.append(f"{name}'s real tokens per update differ from tfengine's by {gap:+.0%}.")
    gaps = [
        a.output_length / b.output_length - 1
        for a, b in pairs
        if a.output_length and b.output_length
    ]
    if gaps and abs(gap := max(gaps, key=abs)) > _LENGTH_TOLERANCE:
        warnings.append(f"{name}'s outputs differ in length from tfengine's by {gap:+.0%}.")
    theirs, ours = pairs[0]
    if theirs.device != ours.device:
        warnings.append(f"{name} ran on the {theirs.device}, and tfengine on the {ours.device}.")
    return [f"Warning: {warning}" for warning in warnings]


def _spread(figures: Sequence[float | None], form: str) -> str:
    known = [figure for figure in figures if figure is not None]
    if not known:
        return "-"
    middle, low, high = (format(pick(known), form) for pick in (median, min, max))
    return middle if low == high else f"{middle} ({low} to {high})"


def _number(figure: float | None, form: str) -> str:
    return "-" if figure is None else format(figure, form)
