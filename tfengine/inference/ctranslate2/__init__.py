"""Converting the built-in Transformer for CTranslate2."""
