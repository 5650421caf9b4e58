"""The one way in for text files: `lines` reads lines, and `splits` reads rows of fields."""
