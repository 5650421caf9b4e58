"""The public functions, and the reports that a person sees."""
