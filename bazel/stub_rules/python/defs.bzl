"""What Bazel's own packages load from rules_python: the rules that it has built in."""

py_binary = native.py_binary
py_library = native.py_library
py_test = native.py_test
