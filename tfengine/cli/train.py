"""tfengine_train"""

from absl import flags

from tfengine.cli.command import FINISHED, PAUSED, Command, print_lines

command = Command("tfengine_train", "Trains a model. The same command run again resumes.")
command.string("config", "A YAML file, or a shipped config such as demo. Without it, the run's.")
command.switch("dry_run", "Check the config, data and model, and leave no run behind.")
command.integer("resume_from", "Go back to this step's checkpoint, and set the later ones aside.")
command.integer("replay", "Run this dumped non-finite step again, and report on it.")


def main(given: flags.FlagValues) -> int:
    # Late, so that --help answers without TensorFlow.
    from tfengine.api import dry_run, replay, train

    run = (given.model_dir, given.config, given.set)
    options = {
        "resume_from": given.resume_from,
        "device": given.device,
        "trust_code": given.trust_code,
    }
    if given.replay is not None:
        print_lines(replay.replay(given.model_dir, given.replay, given.device, given.trust_code))
    elif given.dry_run:
        print_lines(dry_run.dry_run(*run, **options))
    elif train.train(*run, **options).reason == train.PAUSED:
        return PAUSED
    return FINISHED


def run() -> None:
    command.run(main)


if __name__ == "__main__":
    run()
