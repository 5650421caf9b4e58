from benchmarks.word_overlap import recall


def test_a_tie_counts_by_its_chance():
    # The first is found, the second ties with one other, and the third is beaten.
    inputs, outputs = ["Open file.", "x", "open"], ["open ( file )", "x = 1", "x ( )"]
    assert recall(inputs, outputs, "shared words", rank=1) == 50
