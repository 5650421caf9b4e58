"""Finding a config, reading it, and anchoring its paths."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from tfengine.config.defaults import completed, with_optimizer_type
from tfengine.config.errors import explain, nearest
from tfengine.config.fine_tuning import Published, check_fits, with_fine_tuning_defaults
from tfengine.config.kept_defaults import DISPLACED, keep_defaults
from tfengine.config.objects import Objects
from tfengine.config.overrides import Keys, Overrides, apply_override, parse_overrides
from tfengine.config.schema import Config, task_sections
from tfengine.config.unused_keys import check_every_key_acts
from tfengine.config.yaml_text import Document, load_yaml
from tfengine.core.errors import UsageError
from tfengine.core.imports import main_script
from tfengine.core.paths import expanded
from tfengine.data.readers.options import SplitOptions

ConfigSource = str | os.PathLike[str] | Mapping[str, Any]

_PACKAGE = Path(__file__).parents[1]


class RawConfig:
    """A config as it was written, with its overrides, before it is checked."""

    def __init__(self, source: ConfigSource, overrides: Overrides = ()) -> None:
        self.folder = Path.cwd()
        self.objects = Objects()
        self._file: Path | None = None
        self._document: Document | None = None
        if isinstance(source, Mapping):
            self.data = self.objects.plain(source)
        else:
            self._file = _find(source)
            self._document = load_yaml(self._file)
            self.data = self._document.data
            if self._file == expanded(source):
                self.folder = self._file.absolute().parent
        self.inherited_folders: list[str] = []
        self.earlier: Mapping[str, Any] = {}  # the stored config of the run that this continues
        self.inherited: Mapping[str, Any] = {}  # that of the run which `init_from` names
        self.published: Published | None = None  # once `model.pretrained` has been read
        self._overridden: list[Keys] = []
        for keys, value in parse_overrides(overrides):
            apply_override(
                self.data,
                keys,
                value if isinstance(value, str) else self.objects.plain(value, keys),
            )
            self._overridden.append(keys)

    def config(self) -> Config:
        try:
            stated = with_optimizer_type(self.data, self.earlier)
            written = Config.model_validate(stated)
            if written.pretrained:
                stated = with_fine_tuning_defaults(stated, written, self.published)
                written = Config.model_validate(stated)
            data = written.as_data()
            data["import_folders"] = self._import_folders(written)
            for sections in task_sections(data).values():
                has_tokenizer = sections["data"]["tokenizer"] or sections["data"]["tokenizers"]
                if self.objects.has_token_lists and not has_tokenizer:
                    sections["data"]["tokenizer"] = "words"
            for keys, section in _paths_in(data):
                section[keys[-1]] = self._anchored(keys, section[keys[-1]])
            data = completed(Config.model_validate(data), stated).as_data()
            keep_defaults(data, self.earlier, self.states)
            config = Config.model_validate(data)
        except ValidationError as error:
            raise explain(error, self.data, self._place_of) from None
        check_every_key_acts(config, self.earlier or self.inherited)
        if self.published:
            check_fits(config, self.published)
        return config

    def states(self, keys: Keys) -> bool:
        """Whether the file or an override gives this key a value."""
        value: Any = self.data
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        return value is not None

    def leaves_open(self, *keys: str) -> bool:
        """Whether this key's default is still to be derived from the data."""
        is_new = not self.earlier or (keys in DISPLACED and self.earlier[keys[0]][keys[1]] is None)
        return is_new and not self.states(keys)

    def path(self, keys: Keys, text: str) -> Path:
        """The absolute path for a key, which starts from wherever that key was written."""
        if "\0" in text:
            raise UsageError(f"{'.'.join(keys)}: a path cannot hold a NUL character.")
        folder = Path.cwd() if self._is_overridden(keys) else self.folder
        path = folder / expanded(text)
        # A link's own name tells the file's format, so only the folder is resolved.
        return Path(os.path.realpath(path.parent)) / path.name

    def _anchored(self, keys: Keys, named: str | list[str]) -> str | list[str]:
        if isinstance(named, list):
            return [str(self.path(keys, each)) for each in named]
        return str(self.path(keys, named))

    def _import_folders(self, config: Config) -> list[str] | None:
        """Stored, so that the other commands find the user's code from anywhere."""
        if config.import_folders is not None:
            return [str(self.path(("import_folders",), str(f))) for f in config.import_folders]
        streams = any(task.data.changes for task in config.all_tasks.values())
        if not (config.runs_users_code or config.eval.custom_metrics or streams):
            return None
        script = main_script() if self.objects.has_functions else None
        folders = [
            self.folder,
            Path.cwd(),
            *([script.parent] if script else []),
            *self.inherited_folders,
        ]
        return list(dict.fromkeys(map(str, folders)))

    def _is_overridden(self, keys: Keys) -> bool:
        return any(keys[: len(changed)] == changed for changed in self._overridden)

    def _place_of(self, keys: Keys) -> str:
        within = keys and any(changed[: len(keys)] == keys for changed in self._overridden)
        line = self._document.line_of(keys) if self._document else None
        if self._is_overridden(keys) or within:
            return "--set"
        return f"{self._file or ''}" + (f":{line}" if line else "")


def shipped_configs() -> dict[str, Path]:
    """A wheel holds them inside the package, and a checkout beside it."""
    inside = _PACKAGE / "shipped_configs"
    folder = inside if inside.is_dir() else _PACKAGE.parent / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def _find(source: str | os.PathLike[str]) -> Path:
    path, name, shipped = expanded(source), os.fspath(source), shipped_configs()
    if os.path.exists(path) and not os.path.isdir(path):  # noqa: PTH110, PTH112  They never raise.
        return path
    if name.removesuffix(".yaml") in shipped:
        return shipped[name.removesuffix(".yaml")]
    if path.name == name and not path.suffix:
        raise UsageError(f"--config {name} is no file or shipped config; {nearest(name, shipped)}")
    return path


def named_paths(config: Config) -> Iterator[tuple[str, str]]:
    """Yields each path or glob that a config names, after its dotted key."""
    for keys, section in _paths_in(config.as_data()):
        named = section[keys[-1]]
        for path in named if isinstance(named, list) else [named]:
            yield ".".join(keys), path


def _paths_in(data: dict[str, Any]) -> Iterator[tuple[Keys, dict[str, Any]]]:
    """The keys of each path in a checked config, with the mapping that holds it."""
    if data.get("init_from"):
        yield ("init_from",), data
    if data["cache"]["folder"]:
        yield ("cache", "folder"), data["cache"]
    files = (data["eval"]["submissions"] or {}).get("files", {})
    yield from ((("eval", "submissions", "files", name), files) for name in files)
    for task, sections in task_sections(data).items():
        keys = ("tasks", task, "data") if "tasks" in data else ("data",)
        yield from _paths_under(keys, sections["data"])


def _paths_under(keys: Keys, section: dict[str, Any]) -> Iterator[tuple[Keys, dict[str, Any]]]:
    for name in _names_of_paths(keys, section):
        if isinstance(section[name], str | list):
            yield (*keys, name), section
    for name, value in section.items():
        if isinstance(value, dict):
            yield from _paths_under((*keys, name), value)


def _names_of_paths(keys: Keys, section: dict[str, Any]) -> list[str]:
    part = keys[3:4] if keys[0] == "tasks" else keys[1:2]
    if part not in (("train",), ("dev",)):
        return [name for name in ("vocabulary", "folder", "file") if name in section]
    if {"dataset", "given", "stream"} & section.keys():
        return []
    if "file" in section:
        return ["file"]
    return [name for name in section if name not in SplitOptions.model_fields]
