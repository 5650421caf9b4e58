"""What Bazel's Java toolchains load from bazel_skylib."""

def bzl_library(**_attributes):
    pass
