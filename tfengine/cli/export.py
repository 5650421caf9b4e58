"""tfengine_export"""

from absl import flags

from tfengine.cli.command import FINISHED, Command

command = Command("tfengine_export", "Writes a SavedModel that takes text and gives outputs.")
command.define(flags.DEFINE_string, "output", None, "A new or empty folder. Required.")
command.define_checkpoint("The weights, by default the best")
command.define_task()
command.define(
    flags.DEFINE_integer,
    "average",
    1,
    "Average this many checkpoints, which end at --checkpoint.",
    lower_bound=1,
)
flags.mark_flag_as_required("output", command.flags)


def main(given: flags.FlagValues) -> int:
    # Late, so that --help answers without TensorFlow.
    from tfengine.inference.export import export

    export(
        given.model_dir,
        given.output,
        given.set,
        checkpoint=given.checkpoint,
        average=given.average,
        task=given.task,
        device=given.device,
        trust_code=given.trust_code,
    )
    return FINISHED


def run() -> None:
    command.run(main)


if __name__ == "__main__":
    run()
