import conllu
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import tables
from tfengine.core.errors import UsageError

PLAIN = "Ann B-PER\nsings O\n\n# O\n1 O\n\n#tbt B-MISC\n# O\n"
SENTENCES = [("Ann sings", "B-PER O"), ("# 1", "O O"), ("#tbt #", "B-MISC O")]
TABBED = PLAIN.replace(" ", "\t")
TREEBANK = """\
# sent_id = 1
# text = Vamos al mar
1	Vamos	ir	VERB	v	Mood=Ind	0	root	_	_
2-3	al	_	_	_	_	_	_	_	_
2	a	a	ADP	s	_	4	case	_	_
3	el	el	DET	d	_	4	det	_	_
3.1	va	ir	VERB	v	_	_	_	1:conj	_
4	mar	mar	NOUN	n	_	1	obl	_	NER=B-LOC|SpaceAfter=No

1	#	#	SYM	f	_	0	root	_	_
2	_	_	PUNCT	f	_	1	punct	_	_
"""


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        TABBED,
        PLAIN.replace(" ", "   ").replace("\n", " \n").rstrip(),
        TABBED.replace("\n", "\t\n"),
        "\ufeff" + TABBED.replace("\n", "\r\n"),
        "\n\n" + PLAIN.replace("\n\n", "\n \n\n"),
        "-DOCSTART- -X- -X- O\n\n" + PLAIN.replace("\n\n", "\n-DOCSTART-\n"),
        "# newdoc\n# id = 1\n" + PLAIN.replace("\n\n", "\n\n#lang=EN\n# lang=EN\n#\n"),
        "# newdoc\n# id 7\tdomain=en\n" + TABBED + "\n#end document\n",
        "# id = A\n" + PLAIN.replace(" ", " NN I-NP "),
        "Word\tTag\n" + TABBED,
    ],
)
def test_usual_layouts_give_the_same_sentences(read, content):
    assert read("a.conll", content) == SENTENCES


@given(
    sentences=st.lists(
        st.lists(
            st.tuples(st.text("#=[]'\",a1é_", min_size=1), st.sampled_from(["O", "B-x", "NN"])),
            min_size=1,
        ),
        min_size=1,
    ),
    separator=st.sampled_from(" \t"),
)
def test_no_word_is_lost_or_changed(tmp_path_factory, sentences, separator):
    path = tmp_path_factory.getbasetemp() / "any.conll"
    path.write_text("\n\n".join("\n".join(map(separator.join, each)) for each in sentences))
    expected = [tuple(map(" ".join, zip(*each, strict=True))) for each in sentences]
    assert tables.read(path) == expected


def test_other_columns_are_picked_by_position_or_name(read):
    content = "Ann NNP B-NP B-PER\nsings VBZ B-VP O\n"
    assert read("a.conll", content, tags=1) == [("Ann sings", "NNP VBZ")]
    assert read("a.txt", content, format="conll", tags=-2) == [("Ann sings", "B-NP B-VP")]
    assert read("a.conll", "w pos chunk entity\n" + content, tags="POS")[0][1] == "NNP VBZ"
    assert read("a.conll", content, target=0) == [("Ann sings",)]
    assert read("a.conll", content + "\nBo B-PER\n", ragged=True)[1] == ("Bo", "B-PER")


def test_with_a_label_each_line_is_an_example(read):
    assert read("a.conll", "Ann\tB-PER\nsings\tO\n", text=0, label=1)[1] == ("sings", "O")


def test_a_word_with_spaces_keeps_its_one_tag(read, notices):
    assert read("a.conll", "New York\tB-LOC\n\u00a0\tO\n \tO\n") == [("New_York _ _", "B-LOC O O")]
    assert "a.conll:1: reading the word 'New York' as 'New_York'" in notices.text


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (PLAIN + "alone\n", {}, ":9: 'alone' has 1 column, where 2 are needed"),
        ("only\nwords\n", {}, ":1: 'only' has 1 column"),
        ("only\nwords\n", {"tags": 1}, ":1: 'only' has 1 column"),
        (PLAIN + "New York B-LOC\n", {}, ":9: .* has 3 columns, but most lines have 2"),
        (PLAIN, {"tags": 3}, ":1: .*where 4 are needed"),
        (PLAIN, {"tags": "ner"}, ": no column 'ner' in a file that has no header"),
        ("Ann sings\tB-PER O\n", {}, ":1: expected one tag.*format to tsv"),
        ("O\tsee\nB-PER\tAnn\n", {}, ":1: the first column holds tags.*train.tags to 0"),
        (TREEBANK, {}, ":3: the first column numbers the words.*format to conllu"),
        (f"{'x' * 100_000} O\n" * 51, {}, ":1: this sentence is longer than the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) and value[0] == ":" else "",
)
def test_faults_are_named_with_their_line(read, content, options, message):
    with pytest.raises(UsageError, match=rf"a\.conll{message}"):
        read("a.conll", content, **options)


def test_the_tags_may_come_first_if_the_config_says_so(read, tmp_path):
    assert read("a.conll", "O\tsee\nB-PER\tAnn\n", text=1, tags=0) == [("see Ann", "O B-PER")]
    training = {"file": "train.conll", "text": 1, "tags": 0}
    assert [row.texts for row in tables.inputs(tmp_path / "a.conll", training)] == [("see Ann",)]


@pytest.mark.parametrize("column", ["upos", "xpos", "deprel", "lemma"])
def test_conllu_gives_the_words_that_its_library_does(read, column):
    parsed = [each.filter(id=lambda n: isinstance(n, int)) for each in conllu.parse(TREEBANK)]
    expected = [tuple(" ".join(w[c] for w in each) for c in ("form", column)) for each in parsed]
    assert read("a.conllu", TREEBANK, tags=column) == expected
    assert expected[0][0] == "Vamos a el mar"


def test_conllu_columns_and_ways_of_saving(read):
    expected = [("Vamos a el mar", "VERB ADP DET NOUN"), ("# _", "SYM PUNCT")]
    for content in ("\ufeff" + TREEBANK.replace("\n", "\r\n"), TREEBANK.replace("\t", " ")):
        assert read("a.conllu", content) == read("a.conllu", content, text=1, tags=3) == expected
    assert read("a.conllu", TREEBANK, tags="MISC.NER")[0][1] == "_ _ _ B-LOC"
    plus = "# global.columns = ID FORM NE\n1\t10 000\tB-NUM\n"
    assert read("a.conllu", plus, tags="NE") == [("10_000", "B-NUM")]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (TREEBANK.replace("\tcase", ""), {}, ":5: .*10 columns are needed, not 9"),
        (TREEBANK.replace("\n4\t", "\nfour\t"), {}, ":8: .*not a valid ID"),
        (TREEBANK.replace("\n\n", "\n"), {}, ":9: .*where 5 is due; put a blank line"),
        (TREEBANK, {"tags": "DEPS"}, ":3: the column 'DEPS' is '_' for every word"),
        (TREEBANK, {"tags": "POS"}, ": no column 'POS' .*did you mean '.POS'"),
    ],
    ids=lambda value: value if isinstance(value, str) and value[0] == ":" else "",
)
def test_conllu_faults_are_named_with_their_line(read, content, options, message):
    with pytest.raises(UsageError, match=rf"a\.conllu{message}"):
        read("a.conllu", content, **options)


@pytest.mark.parametrize(
    "training",
    [
        {"file": "a.conll"},
        {"file": "a.conllu"},
        {"file": "a.csv", "text": 1, "tags": 0, "header": True},
    ],
)
def test_prediction_reads_the_words_whatever_training_read(tmp_path, training):
    for name, content, first in [
        ("tagged.conll", PLAIN, "Ann sings"),
        ("words.conll", "# text = a\n#tbt\n[\n1\n2\n]\n", "#tbt [ 1 2 ]"),
        ("a.conllu", TREEBANK, "Vamos a el mar"),
        ("lines.txt", "Ann sings\n", "Ann sings"),
    ]:
        (tmp_path / name).write_text(content)
        assert tables.inputs(tmp_path / name, training)[0][1:] == ((first,), {"text": first})
