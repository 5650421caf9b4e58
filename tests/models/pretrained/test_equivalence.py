"""An untrained run answers as `transformers` does, in a padded batch."""

import numpy as np
import pytest
import torch

from tests.support.published import TEXTS, greedy, padded, publish
from tests.support.steps import prepared
from tfengine.builders.evaluators import EvalModel
from tfengine.inference.predict import InferenceModel

OTHERS = TEXTS[::-1]
GREEDY = {"method": "beam", "beam_size": 1, "max_length": 8}


class Untrained:
    def __init__(self, folder, kind, fields, **sections):
        rows = [dict(zip(fields, row, strict=True)) for row in zip(*fields.values(), strict=True)]
        model = {"type": kind, "pretrained": str(folder)}
        run = prepared(folder / "run", {"model": model, "data": {"train": rows}, **sections})
        loaded = EvalModel(run.builder)
        loaded.hooks.on_weights_loaded()
        self.model, self.fields = loaded.network.models["main"], fields
        self.batch = run.datasets["main"].train.batch(np.arange(len(rows)))
        self.answering = InferenceModel(run.builder, loaded.network, "main")

    def outputs(self):
        return self.model(self.batch.inputs).numpy()

    def predictions(self):
        texts = zip(*(self.fields[name] for name in self.answering.fields), strict=True)
        return list(self.answering.answer(enumerate(texts), ""))


def assert_close(ours, theirs):
    np.testing.assert_allclose(ours, theirs.detach().numpy(), atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", ["bert", "distilbert", "roberta", "xlm-roberta"])
@pytest.mark.parametrize("kind", ["classifier", "sentence_pair"])
def test_a_published_classifier_keeps_its_head(name, kind, tmp_path):
    model, tokenizer = publish(tmp_path, name, "classifier", ["yes", "no", "maybe"])
    fields = {"text": TEXTS} | ({"text_pair": OTHERS} if kind == "sentence_pair" else {})
    ours = Untrained(tmp_path, kind, fields | {"label": ["no", "yes"] * 3})
    encodings = [tokenizer.encode(*texts) for texts in zip(*fields.values(), strict=True)]
    assert_close(ours.outputs(), model(**padded(encodings, model.config)).logits)


@pytest.mark.parametrize("name", ["bert", "distilbert", "roberta", "xlm-roberta"])
def test_a_word_has_the_logits_of_its_first_piece(name, tmp_path):
    tags = ["X", "Y", "Z"]
    model, tokenizer = publish(tmp_path, name, "tagger", tags)
    if name == "roberta":
        tokenizer.pre_tokenizer.add_prefix_space = True
    wanted = [" ".join(tags[n % 3] for n in range(len(text.split()))) for text in TEXTS]
    ours = Untrained(tmp_path, "tagger", {"text": TEXTS, "tags": wanted})
    encodings = [tokenizer.encode(text.split(), is_pretokenized=True) for text in TEXTS]
    logits, outputs = model(**padded(encodings, model.config)).logits, ours.outputs()
    for row, (encoding, text) in enumerate(zip(encodings, TEXTS, strict=True)):
        firsts = [encoding.word_ids.index(word) for word in range(len(text.split()))]
        assert np.flatnonzero(ours.batch.mask[row]).tolist() == firsts
        assert [tags[id_] for id_ in ours.batch.targets[row, firsts]] == wanted[row].split()
        assert_close(outputs[row, firsts], logits[row, firsts])


def test_a_published_head_with_one_output_gives_its_own_values(tmp_path):
    model, tokenizer = publish(tmp_path, "bert", "classifier", ["score"])
    ours = Untrained(
        tmp_path,
        "classifier",
        {"text": TEXTS, "value": [100, 300, 200] * 2},
        train={"max_steps": 0},
    )
    logits = model(**padded(tokenizer.encode_batch(TEXTS), model.config)).logits
    assert_close([each["value"] for each in ours.predictions()], logits[:, 0])


def test_a_retriever_scores_by_the_cosine_of_mean_states(tmp_path):
    model, tokenizer = publish(tmp_path, "bert", "base")
    ours = Untrained(tmp_path, "retriever", {"source": TEXTS[:3], "target": TEXTS[3:]})
    inputs = padded(tokenizer.encode_batch(TEXTS), model.config)
    sums = (model(**inputs).last_hidden_state * inputs["attention_mask"][:, :, None]).sum(1)
    cosines = torch.cosine_similarity(sums[:3, None], sums[3:], dim=2)
    found = ours.predictions()
    assert [each["text"] for each in found] == [TEXTS[3 + n] for n in cosines.argmax(1)]
    assert_close([each["score"] for each in found], cosines.max(1).values)


@pytest.mark.parametrize("name", ["t5", "flan-t5", "bart"])
def test_an_encoder_and_decoder_gives_the_same_logits_and_text(name, tmp_path):
    model, tokenizer = publish(tmp_path, name, "transformer")
    ours = Untrained(tmp_path, "transformer", {"source": TEXTS, "target": OTHERS}, decode=GREEDY)
    labels = padded(tokenizer.encode_batch(OTHERS), model.config)["input_ids"]
    logits = model(**padded(tokenizer.encode_batch(TEXTS), model.config), labels=labels).logits
    given, real = int(name == "bart"), ours.batch.mask > 0
    assert ours.batch.targets[real].tolist() == labels[:, given:][real].tolist()
    assert_close(ours.outputs()[real], logits[:, given:][real])
    texts = [greedy(model, tokenizer, text, 8) for text in TEXTS]
    assert [each["text"] for each in ours.predictions()] == texts and any(texts)


@pytest.mark.parametrize("name", ["gpt2", "llama", "llama3"])
def test_a_language_model_gives_the_same_logits_and_text(name, tmp_path):
    model, tokenizer = publish(tmp_path, name, "language_model")
    ours = Untrained(tmp_path, "language_model", {"text": TEXTS}, decode=GREEDY)
    inputs = padded(tokenizer.encode_batch(TEXTS), model.config)
    real = inputs["attention_mask"].numpy() > 0
    # GPT-2 itself gives no probability for a text's first token.
    outputs = ours.outputs()[:, int(name == "gpt2") :]
    assert_close(outputs[real], model(**inputs).logits[real])
    texts = [greedy(model, tokenizer, text, 8) for text in TEXTS]
    assert [each["text"] for each in ours.predictions()] == texts and any(texts)


@pytest.mark.parametrize("name", ["gpt2", "llama"])
def test_a_language_model_has_a_loss_on_the_target_alone(name, tmp_path):
    model, tokenizer = publish(tmp_path, name, "language_model")
    ours = Untrained(tmp_path, "language_model", {"source": TEXTS, "target": OTHERS}, decode=GREEDY)
    outputs, predictions = ours.outputs(), ours.predictions()
    for row, (source, target) in enumerate(zip(TEXTS, OTHERS, strict=True)):
        separator, answer = (
            tokenizer.encode(t, add_special_tokens=False).ids for t in ("\n", target)
        )
        prompt, real = tokenizer.encode(source).ids + separator, ours.batch.mask[row] > 0
        assert ours.batch.targets[row, real].tolist() == [*answer, model.config.eos_token_id]
        logits = model(torch.tensor([prompt + answer])).logits[0, len(prompt) - 1 :]
        assert_close(outputs[row, real], logits)
        assert predictions[row]["text"] == greedy(model, tokenizer, prompt, 8)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_narrow_weights_in_shards_are_read(dtype, tmp_path):
    model, tokenizer = publish(tmp_path, "bert", "classifier", ["yes", "no"])
    (tmp_path / "model.safetensors").unlink()
    model.to(dtype).save_pretrained(tmp_path, max_shard_size="4KB")
    assert len(list(tmp_path.glob("*.safetensors"))) > 1
    ours = Untrained(tmp_path, "classifier", {"text": TEXTS, "label": ["no", "yes"] * 3})
    inputs = padded(tokenizer.encode_batch(TEXTS), model.config)
    assert_close(ours.outputs(), model.float()(**inputs).logits)
