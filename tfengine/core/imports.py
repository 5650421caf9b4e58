"""A user's own functions, named as `package.module:function`."""

import contextlib
import functools
import importlib
import os
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator

from tfengine.core.errors import Error, UsageError

# Functions that a program has passed as objects. Some, such as closures, cannot be imported.
_passed: dict[str, Callable[..., Any]] = {}


def _check_form(path: str) -> str:
    module, _, function = path.partition(":")
    if not module or not function or module.endswith(".py") or module.startswith("."):
        raise ValueError("expected an import path such as package.module:function")
    return path


ImportPath = Annotated[str, AfterValidator(_check_form)]


def import_path_of(function: Callable[..., Any]) -> str:
    """A name that finds the function in this process, and in others if it can be imported."""
    named = function if hasattr(function, "__qualname__") else type(function)
    module = named.__module__
    if module == "__main__" and (script := main_script()):
        module = script.stem
    path = f"{module}:{named.__qualname__}"
    # Lambdas, closures and partials share their names, so each object gets a mark of its own.
    if "<" in path or named is not function or _passed.get(path, function) != function:
        path += f"<{os.getpid()}.{id(function):x}>"
    _passed[path] = function
    return path


def main_script() -> Path | None:
    file = getattr(sys.modules["__main__"], "__file__", None)
    return Path(file).absolute() if file else None


@dataclass(frozen=True)
class Importer:
    folders: Sequence[Path] = ()  # searched first, and then the working directory

    def __call__(self, path: str, key: str) -> Callable[..., Any]:
        if path in _passed:
            return _passed[path]
        module, _, name = path.partition(":")
        folders = list(dict.fromkeys(map(str, [*self.folders, Path.cwd()])))
        if "<" in name:
            raise UsageError(
                f"{key}: {path} lived only in the program that trained this run. Put it at the "
                f"top level of a module, and name it with --set {key}=module:function."
            )
        with wrap_user_errors(f"{key}: importing {module}"), _searching(folders):
            try:
                found = functools.reduce(getattr, name.split("."), importlib.import_module(module))
            except ModuleNotFoundError as error:
                if not f"{module}.".startswith(f"{error.name}."):
                    raise
                raise UsageError(
                    f"{key}: there is no module {module} in {' or '.join(folders)}, nor among "
                    "the installed packages. Correct the name, or set import_folders."
                ) from None
        if not callable(found):
            raise UsageError(f"{key}: {path} is not a function.")
        return found


@contextlib.contextmanager
def wrap_user_errors(
    activity: str, advice: str = "", kind: type[Error] = UsageError
) -> Iterator[None]:
    """Reports a failure of the user's code in a few lines, with the place in their file."""
    try:
        yield
    except Error:
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if _is_users(frame.filename)]
        place = f" at {own[-1].filename}:{own[-1].lineno}" if own else ""
        cause = _first_lines(getattr(error, "message", None) or error)
        message = f"{activity} failed{place}. {type(error).__name__}: {cause}\n{advice}"
        raise kind(message.strip()) from error


def _is_users(filename: str) -> bool:
    ours = Path(filename).is_relative_to(Path(__file__).parents[1])
    library = filename.startswith(("<", sys.base_prefix + "/lib")) or "site-packages" in filename
    return not ours and not library


def _first_lines(text: object) -> str:
    plain = str(text).replace("\x1b[1m", "").replace("\x1b[0m", "")
    return "\n".join([line[:400] for line in plain.splitlines() if line.strip()][:6])


@contextlib.contextmanager
def _searching(folders: list[str]) -> Iterator[None]:
    """They come first for this import. Afterwards they stay last, for the module's late imports."""
    added = [folder for folder in folders if folder not in sys.path]
    sys.path[:0] = folders
    importlib.invalidate_caches()
    try:
        yield
    finally:
        for folder in folders:
            sys.path.remove(folder)
        sys.path += added
