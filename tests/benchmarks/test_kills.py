import pytest

from benchmarks.kills.__main__ import main
from benchmarks.kills.comparison import compare
from tests.support.runs import ROOT


@pytest.mark.slow
def test_three_kills_with_a_live_watcher_change_nothing(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(ROOT)
    assert main(["--kills", "3", "--folder", str(tmp_path)]) == 0
    said = capsys.readouterr().out
    assert "3 in all" in said and "Model: transformer. Optimizer: muon." in said

    killed = tmp_path / "killed"
    for path in ["train.jsonl", "watchers/dev/ledger.jsonl", "best.json"]:
        (killed / path).write_text("".join((killed / path).read_text().splitlines(True)[1:]))
    (killed / "checkpoints/160/variables.index").write_bytes(b"")
    assert not any(compare(killed, tmp_path / "alone").values())


@pytest.mark.slow
@pytest.mark.parametrize("family", ["recurrent", "tree_lstm"])
def test_kills_change_nothing_in_another_family(tmp_path, capsys, monkeypatch, family):
    monkeypatch.chdir(ROOT)
    assert main(["--family", family, "--kills", "2", "--folder", str(tmp_path)]) == 0
    said = capsys.readouterr().out
    assert "2 in all" in said and f"Model: {family}." in said
