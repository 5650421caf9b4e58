"""tfengine_eval"""

from absl import flags

from tfengine.cli.command import FINISHED, Command

command = Command(
    "tfengine_eval", "Scores every checkpoint of a run, and exits when training has finished."
)
command.string("name", "This watcher's name. Each keeps its own ledger and best.", "dev")
command.switch("once", "Score what is unscored, and exit.")
command.checkpoint_and_task("Score only this one, print its record and store nothing")
command.integer(
    "average", "Likewise score the mean of this many, up to --checkpoint or the best.", 1
)
command.switch("latest_only", "At each poll, score only the newest.")
command.seconds("eval_interval_secs", "Seconds between polls: 1, or 120 with --latest_only.")
command.seconds("timeout_secs", "Fail after waiting this long for a new checkpoint.")


def main(given: flags.FlagValues) -> int:
    # Late, so that --help answers without TensorFlow.
    from tfengine.api import evaluate
    from tfengine.storage.records import to_json

    common = {"task": given.task, "device": given.device, "trust_code": given.trust_code}
    if given.checkpoint is not None or given["average"].present:
        record = evaluate.evaluate(
            given.model_dir, given.set, checkpoint=given.checkpoint, average=given.average, **common
        )
        print(to_json(record))
    else:
        evaluate.watch(
            given.model_dir,
            given.set,
            name=given.name,
            once=given.once,
            latest_only=given.latest_only,
            interval_seconds=given.eval_interval_secs,
            timeout_seconds=given.timeout_secs,
            **common,
        )
    return FINISHED


def run() -> None:
    command.run(main)


if __name__ == "__main__":
    run()
