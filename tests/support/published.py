"""Tiny random models, saved by `transformers` as it saves real ones."""

import torch
import transformers
from transformers import AutoConfig

from tests.support.tokenizers import tiny_tokenizer

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()
torch.set_num_threads(1)

TEXTS = [
    "The ant met a bee.",
    "Cats",
    "A dog, an eel and the fox ran over 12 hills!",
    "Hens don't fly",
    "Où est le gnou ?",
    "the bee and the ant",
]
_BERT = {
    "hidden_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 24,
    "max_position_embeddings": 80,
    "initializer_range": 0.3,
}
_ROBERTA = _BERT | {"type_vocab_size": 1, "layer_norm_eps": 1e-2}
_T5 = {"d_model": 16, "d_kv": 6, "d_ff": 24, "num_layers": 2, "num_heads": 2}
_T5 |= {"relative_attention_num_buckets": 8, "relative_attention_max_distance": 10}
_LLAMA = _BERT | {
    "hidden_size": 32,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
}
_LLAMA3_ROPE = {"rope_type": "llama3", "rope_theta": 500.0, "factor": 8.0, "low_freq_factor": 1.0}
_LLAMA3_ROPE |= {"high_freq_factor": 4.0, "original_max_position_embeddings": 64}
# By name: the architecture, the tokenizer and the config.
MODELS = {
    "bert": ("bert", "bert", _BERT),
    "distilbert": (
        "distilbert",
        "bert",
        {"dim": 16, "n_layers": 2, "n_heads": 2, "hidden_dim": 24, "initializer_range": 0.3},
    ),
    "roberta": ("roberta", "roberta", _ROBERTA),
    "xlm-roberta": ("xlm-roberta", "xlm-roberta", _ROBERTA),
    "t5": ("t5", "t5", _T5 | {"decoder_start_token_id": 0}),
    "flan-t5": (
        "t5",
        "t5",
        _T5
        | {"feed_forward_proj": "gated-gelu", "num_decoder_layers": 1}
        | {"tie_word_embeddings": False, "decoder_start_token_id": 0},
    ),
    "bart": (
        "bart",
        "bart",
        {"d_model": 16, "encoder_layers": 2, "decoder_layers": 1, "init_std": 0.3}
        | {"encoder_ffn_dim": 24, "decoder_ffn_dim": 20, "scale_embedding": True}
        | {"encoder_attention_heads": 2, "decoder_attention_heads": 4}
        | {"max_position_embeddings": 80},
    ),
    "gpt2": (
        "gpt2",
        "gpt2",
        {"n_embd": 32, "n_layer": 2, "n_head": 2, "n_positions": 120, "initializer_range": 0.3},
    ),
    "llama": ("llama", "llama", _LLAMA | {"max_position_embeddings": 120}),
    "llama3": (
        "llama",
        "llama3",
        _LLAMA
        | {"rope_parameters": _LLAMA3_ROPE, "tie_word_embeddings": True}
        | {"max_position_embeddings": 120, "attention_bias": True},
    ),
}
CLASSES = {
    "base": transformers.AutoModel,
    "masked": transformers.AutoModelForMaskedLM,
    "classifier": transformers.AutoModelForSequenceClassification,
    "tagger": transformers.AutoModelForTokenClassification,
    "transformer": transformers.AutoModelForSeq2SeqLM,
    "language_model": transformers.AutoModelForCausalLM,
}


def publish(folder, name, kind, labels=(), **changes):
    """Saves a model in `folder`, and returns it with its tokenizer."""
    model_type, tokenizer_type, options = MODELS[name]
    tokenizer = tiny_tokenizer(tokenizer_type, TEXTS)
    options = options | {"vocab_size": tokenizer.get_vocab_size()} | changes
    if tokenizer_type in ("gpt2", "llama3"):
        options |= dict.fromkeys(["bos_token_id", "eos_token_id"], tokenizer.get_vocab_size() - 1)
    if labels:
        options["id2label"] = dict(enumerate(labels))
    torch.manual_seed(0)
    model = CLASSES[kind].from_config(AutoConfig.for_model(model_type, **options)).eval()
    if name == "flan-t5":
        model.lm_head.weight = torch.nn.Parameter(torch.randn_like(model.lm_head.weight) / 4)
    with torch.no_grad():  # Biases of 0 and gains of 1 would hide a mix-up.
        for weight in model.parameters():
            weight += 0.1 * torch.randn_like(weight)
    model.save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"))
    return model, tokenizer


def padded(encodings, config):
    """The arguments of a `transformers` model for what a tokenizer has encoded."""
    width = max(len(each.ids) for each in encodings)

    def rows(name, filler):
        lists = [getattr(each, name) for each in encodings]
        return torch.tensor([row + [filler] * (width - len(row)) for row in lists])

    inputs = {"input_ids": rows("ids", config.pad_token_id or 0)}
    inputs["attention_mask"] = rows("attention_mask", 0)
    return inputs | ({"token_type_ids": rows("type_ids", 0)} if config.model_type == "bert" else {})


def greedy(model, tokenizer, prompt, most):
    """The text that `transformers` writes after a prompt, which is a text or its ids."""
    ids = torch.tensor([tokenizer.encode(prompt).ids if isinstance(prompt, str) else prompt])
    options = {"do_sample": False, "num_beams": 1, "forced_eos_token_id": None}
    if model.config.model_type == "bart":
        options["forced_bos_token_id"], most = 0, most + 1
    # Search never writes padding or a start marker.
    banned = {model.config.pad_token_id, getattr(model.config, "bos_token_id", None)}
    if model.config.model_type == "bart":
        banned.remove(0)
    options["suppress_tokens"] = list(banned - {None, model.config.eos_token_id}) or None
    output = model.generate(
        ids, attention_mask=torch.ones_like(ids), max_new_tokens=most, **options
    )[0]
    return tokenizer.decode(
        output[0 if model.config.is_encoder_decoder else ids.shape[1] :].tolist()
    )
