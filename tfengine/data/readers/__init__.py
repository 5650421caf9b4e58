"""Reading examples as text, from files, pipes and memory."""
