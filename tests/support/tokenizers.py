"""Tiny tokenizers of the `tokenizers` library, each laid out as its architecture's real one."""

import functools
import math
from collections import Counter

from sentencepiece import SentencePieceNormalizer
from sentencepiece.sentencepiece_model_pb2 import NormalizerSpec
from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)

MODEL_TYPES = ("bert", "distilbert", "roberta", "xlm-roberta", "t5", "bart", "gpt2", "llama")
LLAMA3_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_PIECES = 120  # at most this many tokens of more than one character
_ROBERTA_TOKENS = ["<s>", "<pad>", "</s>", "<unk>"]


def tiny_tokenizer(model_type, texts):
    """The same texts always give the same tokenizer. Also takes "llama3" and "smollm2"."""
    return _BUILDERS[model_type](list(texts))


def _bert(texts):
    tokenizer = Tokenizer(models.WordPiece())
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    pieces = _common_pieces(tokenizer, texts, "##")
    letters = sorted({piece[-1] for piece in pieces})
    tokens = dict.fromkeys([*special, *letters, *("##" + letter for letter in letters), *pieces])
    tokenizer.model = models.WordPiece({token: id_ for id_, token in enumerate(tokens)})
    tokenizer.add_special_tokens(special)
    tokenizer.post_processor = _template(
        tokenizer, "[CLS] $A [SEP]", "[CLS] $A [SEP] $B:1 [SEP]:1", "[CLS]", "[SEP]"
    )
    tokenizer.decoder = decoders.WordPiece()
    return tokenizer


def _gpt2(texts):
    tokenizer = _byte_level(texts, [])
    tokenizer.add_special_tokens(["<|endoftext|>"])
    tokenizer.post_processor = processors.ByteLevel()
    return tokenizer


def _roberta(texts):
    tokenizer = _byte_level(texts, _ROBERTA_TOKENS)
    tokenizer.add_special_tokens([AddedToken("<mask>", lstrip=True)])
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    return tokenizer


def _xlm_roberta(texts):
    tokenizer = _unigram(texts, _ROBERTA_TOKENS)
    tokenizer.add_special_tokens([AddedToken("<mask>", lstrip=True)])
    tokenizer.post_processor = _template(
        tokenizer, "<s> $A </s>", "<s> $A </s> </s> $B </s>", "<s>", "</s>"
    )
    return tokenizer


def _t5(texts):
    tokenizer = _unigram(texts, ["<pad>", "</s>", "<unk>"])
    tokenizer.add_special_tokens(["<extra_id_1>", "<extra_id_0>"])
    tokenizer.post_processor = _template(tokenizer, "$A </s>", "$A </s> $B </s>", "</s>")
    return tokenizer


def _llama(texts):
    special = ["<unk>", "<s>", "</s>"]
    learner = Tokenizer(models.BPE())
    learner.pre_tokenizer = pre_tokenizers.Metaspace()
    _train(learner, texts, special + [f"<0x{byte:02X}>" for byte in range(256)], ["▁"])
    options = {"unk_token": "<unk>", "fuse_unk": True, "byte_fallback": True}
    tokenizer = Tokenizer(_with_every_merge(learner.get_vocab(), **options))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    tokenizer.add_special_tokens(special)
    tokenizer.post_processor = _template(tokenizer, "<s> $A", "<s> $A <s>:1 $B:1", "<s>")
    steps = [decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1)]
    tokenizer.decoder = decoders.Sequence([decoders.Replace("▁", " "), *steps])
    return tokenizer


def _llama3(texts):
    split = pre_tokenizers.Split(Regex(LLAMA3_PATTERN), "isolated")
    tokenizer = _byte_level(texts, [], split, use_regex=False)
    tokenizer.model = _with_every_merge(tokenizer.get_vocab(), ignore_merges=True)
    begin = "<|begin_of_text|>"
    tokenizer.add_special_tokens([begin, "<|end_of_text|>"])
    template = _template(tokenizer, f"{begin} $A", f"{begin} $A {begin}:1 $B:1", begin)
    tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), template])
    return tokenizer


def _smollm2(texts):
    special = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
    return _byte_level(texts, special, pre_tokenizers.Digits(individual_digits=True))


def _byte_level(texts, special, first_step=None, use_regex=True):
    tokenizer = Tokenizer(models.BPE())
    last = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=use_regex)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([first_step, last]) if first_step else last
    tokenizer.decoder = decoders.ByteLevel()
    _train(tokenizer, texts, special, pre_tokenizers.ByteLevel.alphabet())
    return tokenizer


def _train(tokenizer, texts, special, alphabet):
    size = len(special) + len(set(alphabet).union(*texts)) + _PIECES
    trainer = trainers.BpeTrainer(
        vocab_size=size, special_tokens=special, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator(texts, trainer)


def _with_every_merge(vocabulary, **options):
    """Llama's merges were made from its tokens, one for each way to cut a token in two."""
    tokens = sorted(vocabulary, key=vocabulary.get)
    cuts = [(token[:i], token[i:]) for token in tokens for i in range(1, len(token))]
    merges = [(a, b) for a, b in cuts if a in vocabulary and b in vocabulary]
    return models.BPE(vocabulary, merges, **options)


def _unigram(texts, special):
    tokenizer = Tokenizer(models.Unigram())
    tokenizer.normalizer = normalizers.Precompiled(_charsmap())
    steps = [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
    pieces = _common_pieces(tokenizer, texts)
    total = sum(pieces.values())
    scores = [(piece, math.log(count / total)) for piece, count in pieces.items()]
    tokenizer.model = models.Unigram([(s, 0.0) for s in special] + scores, special.index("<unk>"))
    tokenizer.add_special_tokens(special)
    tokenizer.decoder = decoders.Metaspace()
    return tokenizer


@functools.cache
def _charsmap():
    spec = SentencePieceNormalizer(rule_name="nmt_nfkc").serialized_normalizer_spec()
    return NormalizerSpec.FromString(spec).precompiled_charsmap


def _common_pieces(tokenizer, texts, prefix=""):
    """Counts parts of words, since the library's trainers for these models vary between runs."""
    letters, pieces = Counter(), Counter()
    for text in map(tokenizer.normalizer.normalize_str, texts):
        for word, _ in tokenizer.pre_tokenizer.pre_tokenize_str(text):
            letters.update(word)
            for start in range(len(word)):
                ends = range(start + 2, min(len(word), start + 10) + 1)
                pieces.update((prefix if start else "") + word[start:end] for end in ends)
    best = sorted(pieces, key=lambda piece: -pieces[piece] * len(piece.removeprefix(prefix)))
    return dict(letters) | {piece: pieces[piece] for piece in best[:_PIECES]}


def _template(tokenizer, single, pair, *special):
    ids = [(token, tokenizer.token_to_id(token)) for token in special]
    return processors.TemplateProcessing(single=single, pair=pair, special_tokens=ids)


_BUILDERS = {
    "bert": _bert,
    "distilbert": _bert,
    "roberta": _roberta,
    "bart": _roberta,
    "xlm-roberta": _xlm_roberta,
    "t5": _t5,
    "gpt2": _gpt2,
    "llama": _llama,
    "llama3": _llama3,
    "smollm2": _smollm2,
}
