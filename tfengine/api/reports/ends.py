"""How a run ended, and what to do next."""

import shlex

from tfengine.api.reports.scores import score_text
from tfengine.core.console import log
from tfengine.storage.records import Record
from tfengine.storage.run_directory import RunDirectory


def report_finished(run: RunDirectory, step: int, reason: str) -> None:
    log.info(f"Finished at step {step} ({reason}).")
    _report_next_steps(run)


def report_finished_before(run: RunDirectory, finished: Record) -> None:
    reason = finished["reason"]
    key = (
        f"train.{reason}"
        if reason.startswith("max_")
        else "train.stop_after_misses or schedule.max_decays"
    )
    log.info(f"This run finished at step {finished['step']}. To extend it, raise {key}.")
    _report_next_steps(run)


def report_interrupted(run: RunDirectory) -> None:
    if steps := run.checkpoints.steps():
        log.info(f"Stopped, and saved at step {steps[-1]}. Run the command again to resume.")


def _report_next_steps(run: RunDirectory) -> None:
    if best := run.best():
        log.info(f"Best {best['metric']}: {score_text(best['value'])}, at step {best['step']}.")
    folder = shlex.quote(str(run.path))
    log.info(
        "Next:\n"
        f"  tfengine_predict --model_dir {folder} --input INPUT\n"
        f"  tfengine_export --model_dir {folder} --output EXPORT\n"
        f"  tensorboard --logdir {shlex.quote(str(run.tensorboard))}"
    )
