"""Follows the quickstart as a reader would: saves each config, and runs each block in a shell."""

import csv
import json
import os
import shlex
import subprocess
import sys
import tomllib

from tests.docs.pages import ROOT, code_blocks
from tests.support import runs


def write_data(folder):
    for seed, (name, count) in enumerate({"train": 40, "val": 5, "test": 5}.items()):
        sides = zip(*runs.pairs(count, seed), strict=True)
        for language, lines in zip(["en", "de"], sides, strict=True):
            (folder / f"{name}.{language}").write_text("\n".join(lines) + "\n")
    topics = {"billing": "refund my invoice", "login": "reset my password"}
    rows = [f"{topic} {word},{kind}" for kind, topic in topics.items() for word in runs.WORDS]
    (folder / "tickets.csv").write_text("\n".join(["body,kind", *rows]) + "\n")
    (folder / "new.csv").write_text("id,body\n7,refund my invoice\n8,reset my password\n")


def install_commands(folder):
    """Those of this checkout, whatever is installed, and a `tensorboard` that does nothing."""
    bodies = {"tensorboard": "true"}
    scripts = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"]
    for name, entry_point in scripts.items():
        bodies[name] = f'exec {shlex.quote(sys.executable)} -m {entry_point.split(":")[0]} "$@"'
    folder.mkdir()
    for name, body in bodies.items():
        (folder / name).write_text(f"#!/bin/sh\n{body}\n")
        (folder / name).chmod(0o755)
    return os.environ | {"PATH": f"{folder}:{os.environ['PATH']}", "PYTHONPATH": str(ROOT)}


def test_the_quickstart_runs_as_it_is_written(tmp_path):
    write_data(tmp_path)
    environment = install_commands(tmp_path / "bin")
    printed = []
    for language, text in code_blocks(ROOT / "docs/quickstart.md"):
        if language == "yaml":
            (tmp_path / text.splitlines()[0].removeprefix("# ")).write_text(text)
            continue
        assert language == "sh"
        shell = subprocess.run(
            ["sh", "-ec", text], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert shell.returncode == 0, text + shell.stderr
        printed.append(shell.stdout)

    [score] = [json.loads(text) for text in printed if text.startswith("{")]
    assert {"bleu", "loss"} <= score["metrics"].keys()
    assert len((tmp_path / "test.out").read_text().splitlines()) == 5
    assert (tmp_path / "serve/ende/1/saved_model.pb").exists()
    labelled = csv.DictReader((tmp_path / "labelled.csv").read_text().splitlines())
    assert [(row["id"], row["label"]) for row in labelled] == [("7", "billing"), ("8", "login")]
