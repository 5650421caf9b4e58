workspace(name = "tfengine_workspace")

# Bazel's own packages load these three, and would download them. A stub keeps the build offline.
local_repository(
    name = "bazel_skylib",
    path = "bazel/stub_rules",
)

local_repository(
    name = "rules_cc",
    path = "bazel/stub_rules",
)

local_repository(
    name = "rules_python",
    path = "bazel/stub_rules",
)
