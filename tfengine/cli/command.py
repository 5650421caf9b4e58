"""What the commands share: common flags, help, and exit statuses."""

import os
import signal
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import NoReturn

from absl import flags

from tfengine.core.console import log, printable
from tfengine.core.errors import Error, Interrupted, UsageError
from tfengine.runtime.devices import DEVICES, own_the_process, start_tensorflow

FINISHED, FAILED, REFUSED, PAUSED = 0, 1, 2, 75
_SIGNALLED = 128


class Command:
    """Has flags of its own, so that those of TensorFlow and of other commands stay out."""

    def __init__(self, name: str, summary: str, takes_several_runs: bool = False) -> None:
        self._name = name
        self._summary = summary
        self.flags = flags.FlagValues()
        self._takes_several_runs = takes_several_runs
        self._define_common_flags()

    def _define_common_flags(self) -> None:
        if self._takes_several_runs:
            text = "The run directory. Required. Several make an ensemble."
            self._define(flags.DEFINE_multi_string, "model_dir", None, text, required=True)
        else:
            self.string("model_dir", "The run directory. Required.", required=True)
        setting = "KEY=VALUE: a dotted config key and a YAML value, such as train.max_steps=500"
        self._define(flags.DEFINE_multi_string, "set", [], setting)
        self.choice("device", DEVICES, "auto takes a GPU if there is one.", "auto")
        self.switch("trust_code", "Run the code that someone else's run names.")

    def string(
        self, name: str, text: str, default: str | None = None, required: bool = False
    ) -> None:
        self._define(flags.DEFINE_string, name, default, text, required=required)

    def switch(self, name: str, text: str) -> None:
        self._define(flags.DEFINE_bool, name, False, text)

    def choice(
        self, name: str, values: Sequence[str], text: str, default: str | None = None
    ) -> None:
        self._define(flags.DEFINE_enum, name, default, values, text)

    def integer(
        self, name: str, text: str, least: int | None = None, default: int | None = None
    ) -> None:
        self._define(flags.DEFINE_integer, name, default or least, text, lower_bound=least)

    def seconds(self, name: str, text: str, default: float | None = None) -> None:
        self._define(flags.DEFINE_float, name, default, text, lower_bound=0)

    def checkpoint_and_task(self, purpose: str) -> None:
        self.string("checkpoint", f"{purpose}: best, latest, a step or a checkpoint's path.")
        self.string("task", "One of several tasks; else the first.")

    def _define(self, define: Callable[..., object], *arguments: object, **options: object) -> None:
        define(*arguments, flag_values=self.flags, module_name=self._name, **options)

    def _take_arguments(self, arguments: Sequence[str]) -> None:
        if arguments:
            raise flags.Error(f"{arguments[0]!r} belongs to no flag.")
        if self.flags["model_dir"].present > 1 and not self._takes_several_runs:
            raise flags.Error("Give one --model_dir. Only tfengine_predict takes an ensemble.")

    def _start(self) -> None:
        start_tensorflow()

    def run(self, main: Callable[[flags.FlagValues], int]) -> NoReturn:
        # Bazel starts a target in a folder of its own.
        os.chdir(os.environ.get("BUILD_WORKING_DIRECTORY", "."))
        signal.signal(signal.SIGTERM, _raise_interrupted)
        own_the_process()
        sys.exit(self.status(main, sys.argv[1:]))

    def status(self, main: Callable[[flags.FlagValues], int], arguments: Sequence[str]) -> int:
        if {"-h", "-help", "--help", "--helpshort", "--helpfull"} & set(arguments):
            sys.stdout.write(f"{self._summary}\n{self.flags.module_help(self._name)}\n")
            return FINISHED
        try:
            self.flags.unparse_flags()
            self._take_arguments(self.flags([self._name, *arguments])[1:])
        except flags.Error as error:
            log.error(f"{error}\nSee {self._name} --help.")
            return FAILED
        try:
            self._start()
            return main(self.flags)
        except Error as error:
            log.error(str(error))
            return REFUSED if isinstance(error, UsageError) else FAILED
        except KeyboardInterrupt as interrupt:
            return _SIGNALLED + getattr(interrupt, "signal_number", signal.SIGINT)
        except BrokenPipeError:  # The reader has seen enough, as `head` does.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return _SIGNALLED + signal.SIGPIPE
        except OSError as error:
            if error.filename is None and error.strerror is None:
                raise
            log.error(f"{error.filename or 'Output'}: {error.strerror}.")
            return FAILED


def print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        print(printable(line), flush=True)


def _raise_interrupted(signal_number: int, frame: object) -> None:
    raise Interrupted(signal_number)
