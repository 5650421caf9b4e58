"""Features that are read from files, and audio as log-mel frames."""
