"""What is asked of TensorFlow, and the examples for Slurm and Kubernetes."""

import json
import os
import re
import subprocess

import pytest
import tensorflow as tf
import yaml

from tests.support import runs
from tfengine.cli.command import FAILED, PAUSED, REFUSED
from tfengine.runtime import cluster


def example(heading):
    section = (runs.ROOT / "docs/clusters.md").read_text().split(f"## {heading}\n")[1]
    return re.search(r"```\w+\n(.*?)```", section, re.DOTALL)[1]


@pytest.mark.parametrize(("device", "kind"), [("/GPU:0", "NCCL"), ("/CPU:0", "AUTO")])
def test_nccl_is_asked_for_on_gpus_only(monkeypatch, device, kind):
    for name in ("await_workers", "_tolerate_stalls"):
        monkeypatch.setattr(cluster, name, lambda *_: None)
    monkeypatch.setattr(cluster.eager.context(), "_initialized", False)
    monkeypatch.setattr(tf.distribute, "MultiWorkerMirroredStrategy", dict)
    asked = cluster._strategy.__wrapped__(device, "localhost:1", ("localhost:2",))
    assert asked["communication_options"].implementation.name == kind


def test_the_slurm_script_passes_on_the_cores_and_the_cluster(tmp_path):
    for name, body in {
        "scontrol": "echo a; echo b",
        "srun": 'echo "$1"; shift 2; SLURM_PROCID=1 exec "$@"',
        "tfengine_train": 'echo "$TF_CONFIG"',
    }.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    environment = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "SLURM_CPUS_PER_TASK": "7"}
    said = subprocess.check_output(["bash", "-c", example("Slurm")], env=environment, text=True)
    cores, described = said.split("\n", 1)
    assert cores == "--cpus-per-task=7"
    assert json.loads(described) == {
        "cluster": {"worker": ["a:2222", "b:2222"]},
        "task": {"type": "worker", "index": 1},
    }


def test_the_kubernetes_job_judges_the_statuses_that_the_command_has():
    _, job = yaml.safe_load_all(example("Kubernetes"))
    _, *rules = job["spec"]["podFailurePolicy"]["rules"]
    actions = {code: rule["action"] for rule in rules for code in rule["onExitCodes"]["values"]}
    assert actions == {REFUSED: "FailJob", PAUSED: "Ignore", 143: "Ignore"}
    assert FAILED not in actions
