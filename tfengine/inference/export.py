"""Exporting a run's model, in any of the formats."""

import os
from pathlib import Path

from tfengine.builders.averaging import load_averaged
from tfengine.builders.builder import choose_task
from tfengine.builders.stored_run import Which, stored_config
from tfengine.config.errors import nearest
from tfengine.config.overrides import Overrides
from tfengine.core.console import log
from tfengine.core.errors import UsageError
from tfengine.inference import huggingface, saved_model
from tfengine.inference.output_files import check_outside_runs
from tfengine.models.pretrained.layers import merge_adapters
from tfengine.runtime.devices import on_its_device
from tfengine.runtime.versions import package_versions
from tfengine.storage import atomic, records
from tfengine.storage.run_directory import RunDirectory, local_path

# By format: what writes it, and where its description goes.
_WRITERS = {
    "savedmodel": (saved_model.write_folder, "assets.extra/tfengine.json"),
    "huggingface": (huggingface.write_folder, "tfengine.json"),
}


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
    device: str = "auto",
    trust_code: bool = False,
) -> Path:
    """Writes `output`, from the mean of the `average` checkpoints that end at `checkpoint`."""
    run, folder = RunDirectory(model_dir, trust_code), _empty_folder(output)
    config = stored_config(run, overrides)
    named, task = task, choose_task(config, task)
    if format not in _WRITERS:
        raise UsageError(f"--format {format} is not offered; {nearest(format, _WRITERS)}")
    if format == "huggingface":
        huggingface.check_exportable(config, task)
    with load_averaged(run, config, checkpoint, named, average) as (model, chosen):
        merge_adapters(model.network.models[task])
    description = {
        "format_version": records.FORMAT_VERSION,
        "steps": [each.step for each in chosen],
        "decode": config.as_data()["decode"],
        "versions": package_versions(),
    }
    with atomic.staged_directory(folder) as staging:
        write, description_file = _WRITERS[format]
        write(staging, model, task)
        records.write_record(staging / description_file, description)
    source = "the mean of steps" if average > 1 else "step"
    log.info(f"Exported {source} {', '.join(str(each.step) for each in chosen)} to {output}.")
    return folder


def _empty_folder(output: str | os.PathLike[str]) -> Path:
    folder = local_path(output).resolve()
    check_outside_runs(local_path(output))
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"--output {output} exists and is not an empty folder. Name a new one.")
    return folder
