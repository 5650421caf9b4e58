"""A virtual environment for each peer, since their dependencies conflict with tfengine's."""

import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from benchmarks.speed.errors import BenchmarkError
from benchmarks.speed.processes import run_quietly


@dataclass(frozen=True)
class Environments:
    folder: Path
    base_python: str

    def python(self, name: str, *installs: str) -> Path:
        """The interpreter of the environment `name`, which is created when missing.

        Each of `installs` holds the arguments of one `pip install`.
        """
        home = self.folder / name
        python = home / "bin" / "python"
        if python.exists():
            return python
        if home.exists():
            raise BenchmarkError(f"{home} is not a virtual environment. Move it away.")
        print(f"Installing {name} into {home}", file=sys.stderr)
        try:
            run_quietly(self.base_python, "-m", "venv", home)
            for arguments in installs:
                run_quietly(python, "-m", "pip", "install", *arguments.split())
        except BaseException:
            # Half an environment would pass for a whole one next time.
            shutil.rmtree(home, ignore_errors=True)
            raise
        return python
