"""A fine-tuned model as a folder that `transformers` loads."""

import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from tfengine.builders.builder import Builder
from tfengine.builders.evaluators import EvalModel
from tfengine.config.schema import Config
from tfengine.core.errors import UsageError
from tfengine.core.standardization import Standardization
from tfengine.data.readers.label_sets import LABELS
from tfengine.data.tokenizers.pretrained.files import FILES as TOKENIZER_FILES
from tfengine.models.pretrained.names import NAMES
from tfengine.storage.model_folder import CONFIG, MODULES, POOLING, WEIGHTS

# The published model's own settings for generation, and keys that its new head makes wrong.
_OUTDATED = (
    *(
        "_name_or_path",
        "_num_labels",
        "num_labels",
        "finetuning_task",
        "problem_type",
        "torch_dtype",
    ),
    *("task_specific_params", "prefix", "min_length", "max_length", "num_beams", "length_penalty"),
    *("early_stopping", "no_repeat_ngram_size", "repetition_penalty", "do_sample", "temperature"),
    *("top_k", "top_p", "forced_bos_token_id", "forced_eos_token_id", "bad_words_ids"),
)


def check_exportable(config: Config, task: str) -> None:
    head = config.all_tasks[task].head or config.model
    if config.pretrained is None or "custom" in (config.model.type, head.type):
        raise UsageError(
            "--format huggingface is for a built-in model that started from model.pretrained. "
            "Export this one as a SavedModel."
        )


def write_folder(folder: Path, loaded: EvalModel, task: str) -> None:
    """The adapters must have been merged."""
    builder, model = loaded.builder, loaded.network.models[task]
    assert builder.pretrained is not None
    architecture, source = builder.pretrained.architecture, builder.pretrained.folder
    names, tensors = NAMES[architecture.model_type], dict[str, np.ndarray]()
    for weight in filter(lambda weight: hasattr(weight, "stored"), model.weights):
        tensors |= weight.stored.split(weight.numpy())
    config = {k: v for k, v in builder.pretrained.config.items() if k not in _OUTDATED}
    config |= {"architectures": [names.classes[model.use]], "dtype": "float32"}
    files: dict[str, Any] = {}
    if model.use == "generator":
        files["generation_config.json"] = _generation(builder, task)
    elif model.use == "retriever":
        tensors = {name.removeprefix(names.base): each for name, each in tensors.items()}
        files |= _sentence_transformers(architecture.width, architecture.pooling)
    else:
        target = builder.config.task(task).target
        labels = builder.vocabularies.of_task(task).get(target)
        if target == LABELS:
            config["problem_type"] = "multi_label_classification"
        if labels is None:
            config["problem_type"] = "regression"
            offset, scale = getattr(
                builder.config.objective_of(task), "standardization", Standardization()
            )
            tensors[f"{names.readout}.weight"] *= scale
            tensors[f"{names.readout}.bias"] = tensors[f"{names.readout}.bias"] * scale + offset
        config["id2label"] = dict(enumerate(labels.names if labels else ["value"]))
        config["label2id"] = {name: id_ for id_, name in config["id2label"].items()}
    if model.use == "tagger":  # Byte-level tokenizers take separate words only with this.
        files["tokenizer_config.json"] = source.json("tokenizer_config.json") | {
            "add_prefix_space": True
        }
    for name in TOKENIZER_FILES:
        if (source.path / name).is_file():
            shutil.copyfile(source.path / name, folder / name)
    for name, content in (files | {CONFIG: config}).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(content, indent=2))
    # The library's own writer would make a file that only its owner can read.
    (folder / WEIGHTS).write_bytes(safetensors.numpy.save(tensors, {"format": "pt"}))


def _generation(builder: Builder, task: str) -> dict[str, Any]:
    """Makes `generate` search as prediction does, as far as it has the same options."""
    tokenizer = builder.vocabularies.of_task(task)[builder.config.task(task).target]
    special, decode = tokenizer.special_ids, builder.config.decode
    settings: dict[str, Any] = {
        "eos_token_id": special.end,
        "pad_token_id": special.pad if special.pad < tokenizer.size else special.end,
        "max_new_tokens": decode.max_length,
    }
    if tokenizer.template.after:  # It has an encoder.
        settings["decoder_start_token_id"] = special.start
        settings["forced_bos_token_id"] = next(iter(tokenizer.template.before), None)
    if decode.method == "sampling":
        settings |= {
            "do_sample": True,
            "temperature": decode.temperature,
            "top_k": decode.top_k or 0,
        }
    elif decode.method == "beam" and decode.beam_size > 1:
        settings |= {"num_beams": decode.beam_size, "length_penalty": decode.length_penalty}
    return settings


def _sentence_transformers(width: int, pooling: str) -> dict[str, Any]:
    kinds = {"": "Transformer", "1_Pooling": "Pooling", "2_Normalize": "Normalize"}
    modules = [
        {
            "idx": index,
            "name": str(index),
            "path": path,
            "type": f"sentence_transformers.models.{kind}",
        }
        for index, (path, kind) in enumerate(kinds.items())
    ]
    modes = {
        "pooling_mode_mean_tokens": pooling == "mean",
        "pooling_mode_cls_token": pooling == "cls",
    }
    return {MODULES: modules, POOLING: {"word_embedding_dimension": width, **modes}}
