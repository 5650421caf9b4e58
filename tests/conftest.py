from hypothesis import settings

import tfengine  # noqa: F401  Sets TensorFlow's environment before a test imports it.

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")
