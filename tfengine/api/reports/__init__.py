"""What a person sees while a run starts, trains and ends."""
