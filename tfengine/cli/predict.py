"""tfengine_predict"""

from pathlib import Path

from absl import flags

from tfengine.cli.command import FINISHED, Command
from tfengine.core.console import log
from tfengine.core.paths import expanded
from tfengine.data.readers.formats import FORMATS

PARTLY_ANSWERED = 3

command = Command(
    "tfengine_predict", "Writes one output for each input, in order.", takes_several_runs=True
)
command.checkpoint_and_task("The weights, by default the best")
command.integer("average", "Use the mean of this many checkpoints, up to --checkpoint.", 1)
command.switch("score", "Read inputs with their targets, and write log-probabilities and counts.")
command.switch("embed", "Write the encoder's vector for each input.")
flags.mark_bool_flags_as_mutual_exclusive(["score", "embed"], flag_values=command.flags)
command.string("input", "An example on each line, or a table. Without it, standard input.")
command.choice(
    "input_format",
    ["text", *FORMATS],
    "The input's, if its name and first lines do not show it.",
)
command.string("sheet", "The sheet to read, if the input is a workbook with several.")
command.string("encoding", "The input's, unless it is UTF-8 or has a byte-order mark.")
command.string("output", "A file. Without it, standard output.")
command.choice(
    "format",
    ["text", "jsonl", "csv"],
    "The output's: text, unless --output ends in .jsonl or .csv. Those two add scores.",
)


def main(given: flags.FlagValues) -> int:
    # Late, so that --help answers without TensorFlow.
    from tfengine.inference.embedding import EmbeddingModel
    from tfengine.inference.predict import InferenceModel
    from tfengine.inference.predict_files import predict_file
    from tfengine.inference.scoring import ScoringModel

    kind = ScoringModel if given.score else EmbeddingModel if given.embed else InferenceModel
    choices = given.set, given.checkpoint, given.task, given.device, given.trust_code
    model = kind.open(given.model_dir, *choices, average=given.average)
    files = _file(given.input), _file(given.output)
    options = given.format, given.encoding, given.input_format, given.sheet
    if unanswered := predict_file(model, *files, *options):
        log.error(f"Inputs without an answer: {unanswered:,}. The others' answers are in place.")
        return PARTLY_ANSWERED
    return FINISHED


def _file(name: str | None) -> Path | None:
    return None if name is None or name == "-" else expanded(name)


def run() -> None:
    command.run(main)


if __name__ == "__main__":
    run()
