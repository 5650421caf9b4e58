"""Changes to a config that would make a checkpoint mean something else."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from tfengine.config.loading import RawConfig
from tfengine.config.migrations import stored_config_data
from tfengine.config.schema import Config, flattened, task_sections
from tfengine.core.errors import UsageError
from tfengine.storage.checkpoints import Checkpoint
from tfengine.storage.records import DamagedError, Record

_TASK = r"(tasks\..+\.)?"
_OF_TRAINING_ONLY = "(inner_|word_)?dropout|train_on|identity_share|commitment_penalty"
# Files and code may move. Data is compared by its fingerprint, and a factory by its weights.
_OF_WEIGHTS = re.compile(
    rf"(model|tasks\..+\.head)(?!(\.options)?\.({_OF_TRAINING_ONLY})$|\.(factory|language)$)(\..+)?"
    rf"|{_TASK}data\.tokenizers?(\..+)?\.(type|size|algorithm|lowercase|split_punctuation)"
    rf"|{_TASK}(data\.tokenizers?(\..+)?\.normalize|objective\.(offset|scale))"
    rf"|{_TASK}data\.tokenizers?(\..+)?\.vectors given|tasks"
)
_OF_PROGRESS = re.compile(
    r"seed|init_from|train\.prelude_steps|model\.train_on"
    r"|optimizer\.(type|amsgrad|centered|momentum in use)|(schedule|regimen)\.type"
    r"|eval\.(metrics|combine|bleu_tokenize|ties_win|loss_breaks_ties|multiple_references)"
    r"|eval\.custom_metrics\..+\.higher_is_better"
    rf"|{_TASK}(metrics|objective\.type|data\.(first|node_labels|window in use))"
    rf"|{_TASK}data\.(dev\.(fraction|examples|grouped)|tokenizers?(\..+)?\.vectors learnt)"
)


def earlier_config(record: Record, path: Path) -> Config:
    """The one in a checkpoint's state or a run's metadata, which was stored at `path`."""
    try:
        return Config.model_validate(stored_config_data(record))
    except ValidationError as error:
        key = ".".join(map(str, error.errors()[0]["loc"]))
        raise UsageError(
            f"{path} was written by a tfengine that has other options than this one, under "
            f"{key}. Upgrade tfengine to open it."
        ) from None


def config_of(checkpoint: Checkpoint) -> Config:
    return earlier_config(checkpoint.state, checkpoint.path)


def check_weights_fit(config: Config, checkpoint: Checkpoint) -> None:
    _refuse_changes(config, checkpoint, _OF_WEIGHTS, "Change it back.")


def check_warm_start_fits(config: Config, checkpoint: Checkpoint) -> None:
    """Tasks and heads may differ. The model and the first task's tokenizers may not."""
    before, now = (_foundation(each) for each in (config_of(checkpoint), config))
    _refuse(before, now, checkpoint, _OF_WEIGHTS, "Leave it out: init_from brings it along.")


def check_resumable(config: Config, checkpoint: Checkpoint) -> None:
    fix = "Change it back, or train in a new --model_dir"
    _refuse_changes(config, checkpoint, _OF_WEIGHTS, f"{fix}.")
    _refuse_changes(
        config, checkpoint, _OF_PROGRESS, f"{fix}; init_from takes these weights along."
    )


def check_whole(raw: RawConfig, stored: Mapping[str, Any], path: Path) -> None:
    """A `config.yaml` that is cut at a line's end is still YAML, and would take defaults."""
    before, written = dict(flattened(stored)), dict(flattened(raw.data))
    if not before or list(before)[-1] in written:
        return
    try:
        now = dict(flattened(raw.config().as_data()))
    except UsageError:
        now = {}
    lost = [key for key in before if key not in written and now.get(key) != before[key]]
    if lost:
        raise DamagedError(
            f"{path} is cut short, so these keys would change: {', '.join(lost)}. To repair it, "
            "run tfengine_train with the --config that began the run."
        )


def _refuse_changes(
    config: Config, checkpoint: Checkpoint, keys: re.Pattern[str], fix: str
) -> None:
    _refuse(_compared(config_of(checkpoint)), _compared(config), checkpoint, keys, fix)


def _foundation(config: Config) -> dict[str, Any]:
    data = config.as_data()
    first = task_sections(data)[config.first_task]
    # A user's options may freeze layers, say. The weights' shapes show whether they still fit.
    model = {key: value for key, value in data["model"].items() if key != "options"}
    return _with_consequences(dict(flattened({"model": model, "data": first["data"]})))


def _refuse(
    before: dict[str, Any],
    now: dict[str, Any],
    checkpoint: Checkpoint,
    keys: re.Pattern[str],
    fix: str,
) -> None:
    for key in before | now:
        if keys.fullmatch(key) and before.get(key) != now.get(key):
            raise UsageError(
                f"{key} is {_shown(now.get(key))}, but was {_shown(before.get(key))} when "
                f"{checkpoint.path} was trained. {fix}"
            )


def _compared(config: Config) -> dict[str, Any]:
    flat: dict[str, Any] = {"tasks": ", ".join(config.tasks or ()) or None}
    flat |= _with_consequences(dict(flattened(config.as_data())))
    flat["optimizer.momentum in use"] = flat["optimizer.type"] == "muon" or bool(
        flat.get("optimizer.momentum")
    )
    flat["init_from"] = config.init_from and "set"  # The run that it names may move.
    # Only the first metric decides anything.
    return {k: v[0] if v and k.endswith(".metrics") else v for k, v in flat.items()}


def _with_consequences(flat: dict[str, Any]) -> dict[str, Any]:
    """Adds what matters about keys whose exact values do not."""
    for key, value in list(flat.items()):
        if key.endswith("data.window"):  # Scores by sentence and by stream cannot be compared.
            flat[f"{key} in use"] = bool(value)
        if key.endswith(".vectors.frozen"):  # A frozen table has no optimizer state.
            vectors = key.removesuffix(".frozen")
            flat[f"{vectors} given"] = True
            flat[f"{vectors} learnt"] = not value and flat[f"{vectors}.gradient_scale"] > 0
    return flat


def _shown(value: Any) -> str:
    return "not set" if value is None else str(value)
