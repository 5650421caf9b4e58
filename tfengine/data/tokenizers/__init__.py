"""Text to ids and back. Graph ops do it everywhere, so an export tokenises as training did."""
