"""The benchmark's printed results."""

from collections.abc import Mapping, Sequence
from statistics import median

from benchmarks.speed.measurement import Measurement

# Larger updates spread the fixed cost of a step, so a wider gap would bias the ratio.
_UPDATE_TOLERANCE = 0.05

HEADER = (
    f"{'round':<7}{'trainer':<14}{'real target tokens/s':>22}"
    f"{'per update':>12}{'parameters':>12}{'real share':>12}"
)


def format_run(round_number: int, trainer: str, run: Measurement) -> str:
    return (
        f"{round_number:<7}{trainer:<14}{run.tokens_per_second:>22,.0f}"
        f"{run.tokens_per_update:>12,.0f}{run.parameters:>12,}{run.real_share:>12.1%}"
    )


def format_summary(ours: Sequence[Measurement], peers: Mapping[str, Sequence[Measurement]]) -> str:
    """Compares runs within a round, because a machine's speed drifts between rounds."""
    lines = []
    for name, theirs in peers.items():
        pairs = list(zip(ours, theirs, strict=True))
        ratios = [a.tokens_per_second / b.tokens_per_second for a, b in pairs]
        each = ", ".join(f"{ratio:.2f}" for ratio in ratios)
        lines.append(f"tfengine / {name}: {median(ratios):.2f} (median of {each})")
        gap = median(a.tokens_per_update / b.tokens_per_update for a, b in pairs) - 1
        if abs(gap) > _UPDATE_TOLERANCE:
            lines.append(f"Warning: real tokens per update differ from {name}'s by {gap:+.0%}.")
    share = median(run.real_share for run in ours)
    lines.append(f"tfengine's real tokens over both sides of a batch: {share:.1%}")
    return "\n".join(lines)
