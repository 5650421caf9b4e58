"""tfengine_export"""

from absl import flags

from tfengine.cli.command import FINISHED, Command

command = Command("tfengine_export", "Writes a model that needs nothing of tfengine.")
command.string("output", "A new or empty folder, or a new .keras file. Required.", required=True)
command.checkpoint_and_task("The weights, by default the best")
command.integer("average", "Average this many checkpoints, which end at --checkpoint.", least=1)
command.choice(
    "format", ["savedmodel", "huggingface", "ctranslate2", "keras"], "What to write.", "savedmodel"
)
command.choice("quantize", ["int8"], "For ctranslate2: store and multiply weights in this type.")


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
        format=given.format,
        quantize=given.quantize,
        device=given.device,
        trust_code=given.trust_code,
    )
    return FINISHED


def run() -> None:
    command.run(main)


if __name__ == "__main__":
    run()
