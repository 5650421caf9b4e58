import importlib

import pytest

from tests.support.runs import ROOT


def example(name):
    assert len((ROOT / f"examples/{name}.py").read_text().splitlines()) < 60
    return importlib.import_module(f"examples.{name}")


def test_the_classifier_learns_negation(tmp_path, capsys):
    assert example("own_classifier").main(tmp_path).best["value"] > 95
    assert capsys.readouterr().out.split() == ["positive", "negative"]


def test_the_sequence_model_learns_to_sort(tmp_path, capsys):
    assert example("own_sequence_model").main(tmp_path).best["value"] > 80
    assert capsys.readouterr().out == "2 4 7 9\n"


def test_the_regression_learns_distances(tmp_path, capsys):
    assert example("own_regression").main(tmp_path).best["value"] < 0.5
    assert float(capsys.readouterr().out) == pytest.approx(2, abs=0.2)


def test_the_batcher_feeds_fit():
    assert example("keras_fit").main().history["val_accuracy"][-1] > 0.95


@pytest.mark.slow
def test_the_graph_model_learns_arithmetic(tmp_path, capsys):
    assert example("own_graph_model").main(tmp_path).best["value"] > 95
    assert capsys.readouterr().out == "4\n"
