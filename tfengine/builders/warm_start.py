"""`init_from`: starting a run from another's weights, vocabulary and model options."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from tfengine.builders.stored_run import opening
from tfengine.builders.trust import check_trusted, code_in, is_trusted
from tfengine.config.loading import RawConfig
from tfengine.config.schema import task_sections
from tfengine.core.errors import UsageError
from tfengine.core.variables import HEADS_PREFIX, WEIGHTS_PREFIX, Network
from tfengine.storage.checkpoints import STATE_FILE, Checkpoint, assign
from tfengine.storage.run_directory import RunDirectory


@dataclass(frozen=True)
class WarmStart:
    checkpoint: Checkpoint
    run: RunDirectory
    weights: dict[str, Any]  # read at once, since a live run may prune the checkpoint

    @classmethod
    def open(cls, path: Path, trust_code: bool) -> Self:
        runs = [RunDirectory(folder, trust_code) for folder in (path, *list(path.parents)[:4])]
        run = next((each for each in runs if each.metadata_file.exists()), None)
        is_checkpoint = (path / STATE_FILE).exists()
        if run is None or not (is_checkpoint or run is runs[0]):
            raise UsageError(
                f"init_from: {path} is neither a run directory nor a checkpoint inside one."
            )
        run.metadata()
        with opening(run, path if is_checkpoint else None) as checkpoint:
            return cls(checkpoint, run, checkpoint.read(WEIGHTS_PREFIX))

    def initialise(self, network: Network) -> None:
        """A head that only one of the two runs has is left out, or left fresh."""
        weights = network.weights()
        names = {
            name
            for name in weights.keys() | self.weights.keys()
            if not name.startswith(HEADS_PREFIX) or (name in weights and name in self.weights)
        }
        assign(
            {name: weight for name, weight in weights.items() if name in names},
            {name: value for name, value in self.weights.items() if name in names},
            self.checkpoint.path,
        )


def inherit(raw: RawConfig, earlier: Mapping[str, Any], run: RunDirectory) -> None:
    """Takes the model and tokenizers from a config of `run`, where `raw` leaves them out."""
    data, raw.inherited = raw.data, earlier
    model = data.get("model") or {}
    model = {"type": model} if isinstance(model, str) else model
    if isinstance(model, dict) and model.get("type") in (None, earlier["model"]["type"]):
        if code_in(earlier["model"]).keys() - model.keys():
            check_trusted(earlier, run)
        data["model"] = earlier["model"] | model
        if isinstance(model.get("options"), dict):
            data["model"]["options"] = earlier["model"].get("options", {}) | model["options"]
    if is_trusted(earlier, run):
        raw.inherited_folders = earlier.get("import_folders", [])
    tasks = data.get("tasks")
    first = next(iter(tasks.values())) if isinstance(tasks, dict) and tasks else data
    section = first.get("data") if isinstance(first, dict) else None
    if isinstance(section, dict):
        _inherit_tokenizers(section, next(iter(task_sections(dict(earlier)).values()))["data"])


def _inherit_tokenizers(section: dict[str, Any], before: Mapping[str, Any]) -> None:
    if not (section.get("tokenizer") or section.get("tokenizers")):
        section |= {key: before[key] for key in ("tokenizer", "tokenizers")}
    elif section.get("tokenizer"):
        section["tokenizer"] = _cleaning_like(section["tokenizer"], before["tokenizer"])
    elif isinstance(section["tokenizers"], dict):
        section["tokenizers"] = {
            field: _cleaning_like(tokenizer, (before["tokenizers"] or {}).get(field))
            for field, tokenizer in section["tokenizers"].items()
        }


def _cleaning_like(tokenizer: Any, before: Mapping[str, Any] | None) -> Any:
    """The defaults of these keys depend on the task and the release, and the ids depend on them."""
    tokenizer = {"type": tokenizer} if isinstance(tokenizer, str) else tokenizer
    if not (before and isinstance(tokenizer, dict)):
        return tokenizer
    return {key: before[key] for key in ("type", "lowercase", "normalize")} | tokenizer
