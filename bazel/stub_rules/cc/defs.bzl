"""What Bazel's own packages load from rules_cc: the rules that it has built in."""

cc_library = native.cc_library
cc_toolchain = native.cc_toolchain
cc_toolchain_suite = native.cc_toolchain_suite
