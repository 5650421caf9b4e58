from concurrent.futures import ThreadPoolExecutor

from benchmarks.trees import __main__ as command


def test_the_command_runs_the_parts_that_it_is_given(tmp_path, monkeypatch, capsys):
    (tmp_path / "train.txt").touch()
    monkeypatch.setattr(command, "ProcessPoolExecutor", lambda count, _: ThreadPoolExecutor(count))
    monkeypatch.setattr(command, "measure", lambda part, trees, _: [f"{part} of {trees.name}"])
    assert command.main(["--data", str(tmp_path), "--parts", "treebank", "chains"]) == 0
    assert capsys.readouterr().out.endswith("\nchains of train.txt\n\ntreebank of train.txt\n")
