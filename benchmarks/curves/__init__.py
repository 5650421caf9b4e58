"""Dev BLEU against training time, for tfengine and a peer."""
