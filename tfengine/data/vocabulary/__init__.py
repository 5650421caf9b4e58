"""Text to ids and back. It is done with graph ops everywhere, so that an export tokenises alike."""
