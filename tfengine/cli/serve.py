"""tfengine_serve"""

import dataclasses

from absl import flags

from tfengine.cli.command import FINISHED, Command
from tfengine.serving.options import AUDIO_BODY_BYTES, BODY_BYTES, ServingOptions

_DEFAULTS = ServingOptions()
_LIMITS = {
    "max_batch_size": "The most waiting examples that run together. 1 turns batching off.",
    "max_examples": "The most examples in one request.",
    "max_length": "The most characters, or frames of features, in one input.",
    "max_queue": "The most requests that are not yet answered. Others get status 503.",
    "max_connections": "The most open connections. Others are closed at once.",
}
_TIMES = {
    "client_timeout_secs": "How long a client may take to send or to read, or stay idle.",
    "drain_secs": "How long requests have to finish after SIGTERM or SIGINT.",
    "poll_secs": "The time between looks for a new version. 0 keeps the first.",
}

command = Command("tfengine_serve", "Serves a model over HTTP, with TensorFlow Serving's REST API.")
command.flags["model_dir"].help = "A run, an export, or a folder of numbered exports. Required."
command.checkpoint_and_task("A run's weights, by default the best as it changes")
command.string("name", "The NAME in /v1/models/NAME.", _DEFAULTS.name)
command.string("host", "The address to listen on. 0.0.0.0 is every network.", _DEFAULTS.host)
command.integer("port", "With 0, the system picks one.", 0, _DEFAULTS.port)
command.integer(
    "max_body_bytes",
    f"The largest request body. By default {BODY_BYTES:,}, or {AUDIO_BODY_BYTES:,} for audio.",
)
for _name, _text in _LIMITS.items():
    command.integer(_name, _text, 1, getattr(_DEFAULTS, _name))
for _name, _text in _TIMES.items():
    command.seconds(_name, _text, getattr(_DEFAULTS, _name))


def main(given: flags.FlagValues) -> int:
    # Late, so that --help answers without TensorFlow.
    from tfengine.serving.server import ModelServer
    from tfengine.serving.sources import open_source

    names = [field.name for field in dataclasses.fields(ServingOptions)]
    options = ServingOptions(**{name: given[name].value for name in names})
    source = open_source(
        given.model_dir,
        given.set,
        checkpoint=given.checkpoint,
        task=given.task,
        device=given.device,
        trust_code=given.trust_code,
    )
    ModelServer(source, options).run()
    return FINISHED


def run() -> None:
    command.run(main)


if __name__ == "__main__":
    run()
