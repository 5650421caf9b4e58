"""The published model that a run starts from: finding it, checking it, and keeping a copy."""

import dataclasses
import hashlib
import json
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from tfengine.config.loading import RawConfig
from tfengine.config.schema import Config
from tfengine.core.errors import UsageError
from tfengine.data.tokenizers.pretrained.files import FILES as TOKENIZER_FILES
from tfengine.models.pretrained.architecture import Architecture
from tfengine.models.pretrained.configs import read_architecture
from tfengine.models.pretrained.names import NAMES, OUTPUT_TABLE, spellings
from tfengine.models.pretrained.options import SourceOptions
from tfengine.models.pretrained.weights import Weights
from tfengine.storage import atomic, hub, records
from tfengine.storage.model_folder import (
    CONFIG,
    MODULES,
    POOLING,
    WEIGHTS,
    WEIGHTS_INDEX,
    ModelFolder,
)
from tfengine.storage.records import DamagedError
from tfengine.storage.run_directory import RunDirectory
from tfengine.tasks.fine_tuning import check_type_fits

_SMALL_FILES = (CONFIG, MODULES, POOLING, *TOKENIZER_FILES)
_CHECKSUMS = "checksums.json"
_POOLINGS = {"pooling_mode_mean_tokens": "mean", "pooling_mode_cls_token": "cls"}


@dataclass(frozen=True)
class PretrainedModel:
    folder: ModelFolder
    config: dict[str, Any]  # its config.json
    architecture: Architecture

    @classmethod
    def of_run(cls, run: RunDirectory) -> Self:
        folder = ModelFolder(run.pretrained, str(run.pretrained))
        stored = records.read_record(run.pretrained / _CHECKSUMS) or {_CHECKSUMS: None}
        found = folder.digests(stored)
        for name in stored:
            if found.get(name, "") != stored[name]:
                raise DamagedError(
                    f"{run.pretrained / name} is missing or damaged. Restore it from a copy."
                )
        return cls._read(folder, folder.json(CONFIG))

    @classmethod
    def fetch(cls, source: SourceOptions, kind: str) -> tuple[Self, str]:
        """Also returns what the revision came to. A refusal costs no long download."""
        name, is_local = source.name, Path(source.name).is_absolute()
        if is_local and not Path(name).is_dir():
            raise UsageError(f"model.pretrained: there is no folder {name}. Correct the path.")
        if is_local and source.revision:
            raise UsageError(
                f"model.pretrained.revision: {name} is a folder, and has none. Remove it."
            )
        path = (
            Path(name)
            if is_local
            else hub.download(name, source.revision, [*_SMALL_FILES, WEIGHTS_INDEX])
        )
        folder = ModelFolder(path, name)
        if not (config := folder.json(CONFIG)):
            raise UsageError(
                f"model.pretrained: {name} has no {CONFIG}. Name a whole model in the format of "
                "`transformers`. For a run of tfengine, use init_from."
            )
        check_type_fits(kind, cls._read(folder, config).architecture, name)
        if not is_local:
            hub.download(name, path.name, folder.weight_files or [WEIGHTS])
            folder = ModelFolder(path, name)
        if not folder.weight_files:
            raise UsageError(
                f"model.pretrained: {name} has no {WEIGHTS}, and other formats are never opened, "
                "since they can run code. Convert it with `save_pretrained` of `transformers`."
            )
        model = cls._read(folder, _as_its_weights_say(config, folder))
        weights = Weights(model.architecture, folder, None)
        weights.check(weights.layout)
        if not is_local:
            return model, path.name
        digests = folder.digests([*_SMALL_FILES, *folder.weight_files])
        return model, hashlib.sha256(json.dumps(digests).encode()).hexdigest()[:40]

    @classmethod
    def _read(cls, folder: ModelFolder, config: dict[str, Any]) -> Self:
        architecture = read_architecture(config, folder.name)
        return cls(folder, config, dataclasses.replace(architecture, pooling=_pooling(folder)))

    def store(self, run: RunDirectory, with_weights: bool) -> None:
        """Frozen weights are stored here once. Any others are in each checkpoint."""
        files = [name for name in _SMALL_FILES if (self.folder.path / name).is_file()]
        if with_weights:
            shards = self.folder.weight_files
            files += shards if shards == [WEIGHTS] else [WEIGHTS_INDEX, *shards]
        with atomic.staged_directory(run.pretrained) as staging:
            for name in files:
                (staging / name).parent.mkdir(exist_ok=True)
                shutil.copyfile(self.folder.path / name, staging / name)
            (staging / CONFIG).write_text(json.dumps(self.config, indent=2))
            (staging / _CHECKSUMS).write_text(
                json.dumps(ModelFolder(staging, "").digests(files), indent=2)
            )
            atomic.remove(run.pretrained)


def resolve(
    raw: RawConfig, config: Config, earlier: Mapping[str, Any], run: RunDirectory
) -> PretrainedModel:
    """Finds `model.pretrained`, and records in `raw` what it came to.

    `earlier` is the stored config of `run`, which this run resumes or starts from, or is empty.
    """
    source: SourceOptions = config.model.pretrained
    before = earlier.get("model", {}).get("pretrained") or {}
    path = raw.path(("model", "pretrained", "name"), source.name)
    if path.is_dir() or source.name.startswith((".", "~")) or before.get("name") == str(path):
        source = source.model_copy(update={"name": str(path)})
    if before.get("name") == source.name and source.revision in (
        before["revision"],
        before["resolved"],
    ):
        model, resolved = PretrainedModel.of_run(run), before["resolved"]
    else:
        model, resolved = PretrainedModel.fetch(source, config.model.type)
    had_lora = earlier.get("model", {}).get("lora") is not None
    if before and (resolved != before["resolved"] or had_lora != (config.model.lora is not None)):
        raise UsageError(
            f"model: {run.path} was trained from {before['name']} at {before['resolved']}, "
            f"{'with' if had_lora else 'without'} LoRA, and its weights fit nothing else. Change "
            "that back, or export it with --format huggingface and name that folder as "
            "model.pretrained of a new run."
        )
    if source.resolved not in (None, resolved):
        raise UsageError(
            f"model.pretrained.resolved is {source.resolved}, but {source.name} is now at "
            f"{resolved}. Remove that key, or on the Hub name the earlier commit as the revision."
        )
    raw.data["model"] = raw.data["model"] | {
        "pretrained": source.model_dump() | {"resolved": resolved}
    }
    return model


def _as_its_weights_say(config: dict[str, Any], folder: ModelFolder) -> dict[str, Any]:
    """`transformers` 5 calls every T5 tied, and unties a model whose output table is its own."""
    names, shapes = NAMES[config["model_type"]], folder.shapes
    if "final_logits_bias" in shapes and folder.read("final_logits_bias").any():
        raise UsageError(
            f"model.pretrained: {folder.name} has a final_logits_bias, which is not supported. "
            "Choose another model."
        )
    tables = [n for n in spellings(f"{names.base}{names.table}.weight", names) if n in shapes]
    if OUTPUT_TABLE not in shapes or not tables or not read_architecture(config, "").tied:
        return config
    if np.array_equal(folder.read(OUTPUT_TABLE), folder.read(tables[0])):
        return config
    scaling = {"scale_decoder_outputs": True} if config["model_type"] == "t5" else {}
    return scaling | config | {"tie_word_embeddings": False}


def _pooling(folder: ModelFolder) -> str:
    """Says how Sentence Transformers makes this model's embedding of a text."""
    kinds = [str(each.get("type")) for each in folder.json(MODULES, list) if isinstance(each, dict)]
    others = {each.rpartition(".")[2] for each in kinds} - {"Transformer", "Pooling", "Normalize"}
    modes = [
        _POOLINGS.get(key, key) if value is True else str(value)
        for key, value in folder.json(POOLING).items()
        if key.startswith("pooling_mode") and value
    ]
    return " and ".join([*modes, *sorted(others)]) or "mean"
