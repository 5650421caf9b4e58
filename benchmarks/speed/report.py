"""The benchmark's printed results."""

from collections.abc import Mapping, Sequence
from statistics import mean, median

from benchmarks.speed.limit import Limit
from benchmarks.speed.measurement import Decoding, Measurements, Training

OURS = "tfengine"

# Larger updates spread the fixed cost of a step, so a wider gap would bias the ratio.
_UPDATE_TOLERANCE = 0.05
_LENGTH_TOLERANCE = 0.02


def format_start(number: int, name: str, result: Measurements) -> str:
    return (
        f"start {number}  {name:<11}{result.first_step_seconds[-1]:>9.1f} s to the first step, "
        f"{result.parameters:,} parameters, on the {result.device}"
    )


def format_training(number: int, name: str, training: Training) -> str:
    return (
        f"round {number}  {name:<11}{training.tokens_per_second:>9,.0f} real target tokens/s, "
        f"{training.tokens_per_update:,.0f} in an update, {training.real_share:.1%} real"
    )


def format_limit(number: int, limit: Limit) -> str:
    best, usual = limit.flops_per_second / 1e9, limit.mean_flops_per_second / 1e9
    return (
        f"round {number}  {'product':<11}{best:>9,.0f} GFLOP/s at best and {usual:,.0f} on "
        f"average, on the {limit.device}"
    )


def format_decoding(number: int, name: str, decoding: Decoding) -> str:
    return (
        f"round {number}  {name:<11}{decoding.sentences_per_second:>9,.1f} sentences/s, "
        f"of mean length {decoding.output_length:.1f}"
    )


def format_summary(
    results: Mapping[str, Measurements], limits: Sequence[Limit], flops_per_token: float | None
) -> str:
    """A Markdown table. Ratios are taken within a round, because a machine's speed drifts."""
    ours = results[OURS]
    columns = [_column(result, ours, limits, flops_per_token) for result in results.values()]
    rows = [["Median (range)", *results], ["---"] * (1 + len(results))]
    for title in columns[0]:
        if any(cells := [column[title] for column in columns]):
            rows.append([title, *(cell or "-" for cell in cells)])
    table = [f"| {' | '.join(row)} |" for row in rows]
    warnings = [line for name, result in results.items() for line in _warnings(name, result, ours)]
    return "\n".join([*table, *_lead_over_fastest(results), *warnings])


def _lead_over_fastest(results: Mapping[str, Measurements]) -> list[str]:
    speeds = {name: [t.tokens_per_second for t in each.training] for name, each in results.items()}
    ours = {name: speeds.pop(name) for name in list(speeds) if name.startswith(OURS)}
    if len(speeds) < 2:
        return []
    fastest, lines = list(map(max, *speeds.values())), [""]
    for name, own in ours.items():
        leads = _spread([mine / theirs for mine, theirs in zip(own, fastest, strict=True)], ".2f")
        lines.append(f"Training speed of {name} over each round's fastest peer: {leads}.")
    return lines


def _column(
    result: Measurements, ours: Measurements, limits: Sequence[Limit], flops: float | None
) -> dict[str, str]:
    def speeds(of: Measurements) -> tuple[list[float], list[float]]:
        training = [each.tokens_per_second for each in of.training]
        return training, [each.sentences_per_second for each in of.decoding]

    def ratios(above: list[float], below: list[float]) -> list[float]:
        return [a / b for a, b in zip(above, below, strict=False) if result is not ours]

    (training, decoding), (our_training, our_decoding) = speeds(result), speeds(ours)
    shares = [
        (rate * flops / limit.flops_per_second, rate * flops / limit.mean_flops_per_second)
        for rate, limit in zip(training, limits, strict=True)
        if flops and limit.device == result.device
    ]
    return {
        "Real target tokens a second": _spread(training, ",.0f"),
        "tfengine's training speed over it": _spread(ratios(our_training, training), ".2f"),
        "Share of the matrix-product limit": _spread([best for best, _ in shares], ".0%"),
        "Share of the products' mean rate": _spread([usual for _, usual in shares], ".0%"),
        "Seconds to the first step": _spread(result.first_step_seconds, ".1f"),
        "Peak memory, MB": f"{result.peak_bytes / 1e6:,.0f}",
        "Sentences decoded a second": _spread(decoding, ",.1f"),
        "tfengine's decoding speed over it": _spread(ratios(our_decoding, decoding), ".2f"),
        "Mean output length": _spread([each.output_length for each in result.decoding], ".1f"),
        "Mean real target tokens in an update": f"{_update_size(result):,.0f}",
        "Real share of positions": f"{mean(each.real_share for each in result.training):.1%}",
    }


def _warnings(name: str, theirs: Measurements, ours: Measurements) -> list[str]:
    warnings = []
    if abs(gap := _update_size(theirs) / _update_size(ours) - 1) > _UPDATE_TOLERANCE:
        warnings.append(f"{name}'s real tokens per update differ from tfengine's by {gap:+.0%}.")
    if theirs.decoding and ours.decoding:
        gap = theirs.decoding[0].output_length / ours.decoding[0].output_length - 1
        if abs(gap) > _LENGTH_TOLERANCE:
            warnings.append(f"{name}'s outputs differ in length from tfengine's by {gap:+.0%}.")
    if theirs.device != ours.device:
        warnings.append(f"{name} ran on the {theirs.device}, and tfengine on the {ours.device}.")
    return [f"Warning: {warning}" for warning in warnings]


def _update_size(result: Measurements) -> float:
    return mean(each.tokens_per_update for each in result.training)


def _spread(figures: Sequence[float], form: str) -> str:
    if not figures:
        return ""
    middle, low, high = (format(x, form) for x in (median(figures), min(figures), max(figures)))
    return middle if low == high else f"{middle} ({low} to {high})"
