import pytest

from tfengine.core.errors import UsageError
from tfengine.evaluation.class_metrics import mark_spans
from tfengine.evaluation.metrics import bleu


@pytest.mark.parametrize("stray", ["PAD", "X", "0"])
def test_a_stray_tag_does_not_hide_a_scheme(stray):
    assert mark_spans({"B-PER", "I-PER", "O", stray})
    assert not mark_spans({"N", "V", "B", stray})


@pytest.mark.parametrize("language", ["ja", "ko"])
def test_a_missing_segmenter_names_its_package(monkeypatch, language):
    monkeypatch.setattr(f"sacrebleu.tokenizers.tokenizer_{language}_mecab.MeCab", None)
    with pytest.raises(UsageError, match=rf"segmenter.*pip install 'sacrebleu\[{language}\]'"):
        bleu(f"{language}-mecab")


@pytest.mark.parametrize("name", ["flores101", "flores200"])
def test_a_model_that_cannot_be_fetched_names_its_folder(monkeypatch, tmp_path, name):
    def download_file(*_):
        raise OSError("no network")

    monkeypatch.setattr("sacrebleu.tokenizers.tokenizer_spm.SACREBLEU_DIR", str(tmp_path))
    monkeypatch.setattr("sacrebleu.tokenizers.tokenizer_spm.download_file", download_file)
    with pytest.raises(UsageError, match=rf"{name} needs a model .*\(no network\).*SACREBLEU"):
        bleu(name)
