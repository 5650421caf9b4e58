"""The main of every Bazel test: pytest, reporting where Bazel looks for results."""

import os
import sys

import pytest


def main() -> int:
    arguments = ["-p", "no:cacheprovider", *sys.argv[1:]]
    if report := os.environ.get("XML_OUTPUT_FILE"):
        arguments.append(f"--junitxml={report}")
    if pattern := os.environ.get("TESTBRIDGE_TEST_ONLY"):  # bazel test --test_filter
        arguments += ["-k", pattern]
    return pytest.main(arguments)


if __name__ == "__main__":
    sys.exit(main())
