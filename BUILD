# Third-party packages come from the python3 on PATH: run `make test`, then activate .venv.

py_library(
    name = "engine",
    srcs = glob(["tfengine/**/*.py"]),
    data = glob(["configs/**"]),
    visibility = ["//visibility:public"],
)

[
    py_binary(
        name = "tfengine_" + command,
        srcs = ["tfengine/cli/%s.py" % command],
        main = "tfengine/cli/%s.py" % command,
        visibility = ["//visibility:public"],
        deps = [":engine"],
    )
    for command in [
        "train",
        "eval",
        "predict",
        "export",
        "serve",
        "status",
    ]
]

TEST_FILES = glob(["tests/**/test_*.py"])

filegroup(
    name = "test_data",
    testonly = True,
    srcs = glob(
        [
            "*.md",
            "benchmarks/**",
            "docs/**",
            "examples/**",
            "pyproject.toml",
            "scripts/**",
            "tests/**",
        ],
        exclude = ["**/__pycache__/**"],
    ),
)

# One target for each file: tests/data/test_x.py is //:tests_data_test_x.
[
    py_test(
        name = path.removesuffix(".py").replace("/", "_"),
        size = "large",
        srcs = [
            "bazel/run_pytest.py",
            path,
        ],
        args = [path],
        data = [":test_data"],
        main = "bazel/run_pytest.py",
        deps = [":engine"],
    )
    for path in TEST_FILES
]
