"""Exporting a run's model, in any of the formats."""

import os
from pathlib import Path

from tfengine.builders.averaging import load_averaged
from tfengine.builders.builder import choose_task
from tfengine.builders.evaluators import EvalModel
from tfengine.builders.stored_run import Which, stored_config
from tfengine.config.errors import nearest
from tfengine.config.overrides import Overrides
from tfengine.config.schema import Config
from tfengine.core.console import log
from tfengine.core.errors import UsageError
from tfengine.inference import huggingface, keras_file, saved_model
from tfengine.inference.ctranslate2 import folder as ctranslate2_folder
from tfengine.inference.output_files import check_outside_runs
from tfengine.models.pretrained.layers import merge_adapters
from tfengine.runtime.devices import on_its_device
from tfengine.runtime.versions import package_versions
from tfengine.storage import atomic, records
from tfengine.storage.run_directory import RunDirectory, local_path

_FORMATS = ("savedmodel", "huggingface", "ctranslate2", "keras")


@on_its_device
def export(
    model_dir: str | os.PathLike[str],
    output: str | os.PathLike[str],
    overrides: Overrides = (),
    *,
    checkpoint: Which | None = None,
    average: int = 1,
    task: str | None = None,
    format: str = "savedmodel",
    quantize: str | None = None,
    device: str = "auto",
    trust_code: bool = False,
) -> Path:
    """Writes `output`, from the mean of the `average` checkpoints that end at `checkpoint`."""
    _check_choices(format, quantize)
    run = RunDirectory(model_dir, trust_code)
    path = keras_file.new_file(output) if format == "keras" else _empty_folder(output)
    config = stored_config(run, overrides)
    named, task = task, choose_task(config, task)
    _check_exportable(format, config, task)
    with load_averaged(run, config, checkpoint, named, average) as (model, chosen):
        merge_adapters(model.network.models[task])
    description = {
        "format_version": records.FORMAT_VERSION,
        "steps": [each.step for each in chosen],
        "decode": config.as_data()["decode"],
        "versions": package_versions(),
    }
    _write(format, path, model, task, description, quantize)
    source = "the mean of steps" if average > 1 else "step"
    log.info(f"Exported {source} {', '.join(str(each.step) for each in chosen)} to {output}.")
    return path


def _check_choices(format: str, quantize: str | None) -> None:
    if format not in _FORMATS:
        raise UsageError(f"--format {format} is not offered; {nearest(format, _FORMATS)}")
    if quantize is not None and format != "ctranslate2":
        raise UsageError(f"--quantize is for --format ctranslate2, not {format}. Remove it.")
    if quantize not in (None, "int8"):
        raise UsageError(f"--quantize {quantize} is not offered. Choose int8, or remove it.")


def _check_exportable(format: str, config: Config, task: str) -> None:
    if format == "huggingface":
        huggingface.check_exportable(config, task)
    elif format == "ctranslate2":
        ctranslate2_folder.check_exportable(config, task)
    elif format == "keras":
        keras_file.check_exportable(config, task)


def _write(
    format: str,
    path: Path,
    model: EvalModel,
    task: str,
    description: records.Record,
    quantize: str | None,
) -> None:
    if format == "keras":
        keras_file.write_file(path, model, task, description)
        return
    if format == "ctranslate2":
        ctranslate2_folder.check_lengths(model.builder, task)
    with atomic.staged_directory(path) as staging:
        if format == "savedmodel":
            saved_model.write_folder(staging, model, task)
        elif format == "huggingface":
            huggingface.write_folder(staging, model, task)
        else:
            ctranslate2_folder.write_folder(staging, model, task, quantize)
        home = staging / "assets.extra" if format == "savedmodel" else staging
        records.write_record(home / "tfengine.json", description)


def _empty_folder(output: str | os.PathLike[str]) -> Path:
    folder = local_path(output).resolve()
    check_outside_runs(local_path(output))
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"--output {output} exists and is not an empty folder. Name a new one.")
    return folder
