"""Telling whether a run's data is still what it was."""

from collections.abc import Mapping

from tfengine.config.schema import Config
from tfengine.core.errors import UsageError
from tfengine.data.examples import Examples
from tfengine.data.options import HeldOut
from tfengine.data.splits import Splits
from tfengine.storage.checkpoints import Checkpoint


def fingerprints(config: Config, splits: Mapping[str, Splits]) -> dict[str, str]:
    return {key: examples.fingerprint for key, examples in _by_key(config, splits).items()}


def check_unchanged(config: Config, splits: Mapping[str, Splits], checkpoint: Checkpoint) -> None:
    """A cursor means nothing in other training data, nor a best score on another dev set."""
    before, now = checkpoint.state.corpora, _by_key(config, splits)
    for key, fingerprint in before.items():
        if key not in now or now[key].fingerprint != fingerprint:
            change = f"({now[key].files}) has changed" if key in now else "has been removed"
            raise UsageError(
                f"{key} {change} since {checkpoint.path} was trained. Restore it to resume. To "
                "go on with other data, train in a new --model_dir, with init_from naming this run."
            )


def check_held_out(splits: Splits, checkpoint: Checkpoint) -> None:
    """Any other draw than the run's own would hold examples that were trained on."""
    if not isinstance(splits.options.dev, HeldOut):
        return
    (dev,) = splits.dev.values()
    if dev.fingerprint != checkpoint.state.corpora.get(f"{splits.key}.dev"):
        raise UsageError(
            f"{splits.key}.dev is not the part of {dev.files} that this run held out, so it would "
            "score trained examples. Restore the files, the seed and the share held out, or name "
            f"other data with --set {splits.key}.dev=..."
        )


def _by_key(config: Config, splits: Mapping[str, Splits]) -> dict[str, Examples]:
    """Dev sets that decide nothing may come and go."""
    by_key = {}
    for each in splits.values():
        if not each.options.changes:
            by_key[f"{each.key}.train"] = each.train
        for position, (name, examples) in enumerate(each.dev.items()):
            if position == 0 or config.eval.combine:
                by_key[f"{each.key}.dev" + (f".{name}" if position else "")] = examples
    return by_key
