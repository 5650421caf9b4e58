"""How preparation, memory, the step rate and a resume change when a corpus grows tenfold."""
