"""Which CUDA toolkit the build chooses, and what it says when none fits."""

import shutil

import pytest

from bazel import conda, cuda_toolkit
from tests.support import needs_cuda_build


@pytest.fixture
def choose(tmp_path, monkeypatch):
    """Chooses on a pretended machine, with these GPUs and this version of nvcc installed."""

    def run(gpus, installed, settings):
        def output(program, *arguments):
            if program == "nvidia-smi":
                return gpus
            version = installed if program == "installed" else "12.9"
            oldest = 70 if version == "12.9" else 75
            codes = " ".join(f"sm_{n}" for n in cuda_toolkit.RELEASE_ARCHITECTURES if n >= oldest)
            return f"release {version}\n{codes}\n#$ TOP={tmp_path}"

        monkeypatch.setattr(cuda_toolkit, "_output", output)
        monkeypatch.setattr(
            shutil, "which", lambda name: "installed" if installed and name == "nvcc" else None
        )
        for name in ("KERAS_SCAN_CUDA", "KERAS_SCAN_CUDA_ARCHITECTURES"):
            monkeypatch.setenv(name, settings.get(name, ""))
        return cuda_toolkit.choose()

    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/libcudart_static.a").touch()
    monkeypatch.setattr(conda, "fetch", lambda tool: tmp_path)
    monkeypatch.setattr(cuda_toolkit, "_compile_error", lambda command: None)
    return run


@pytest.mark.parametrize(
    ("gpus", "installed", "settings", "expected"),
    [
        ("", None, {}, None),
        ("", "13.0", {}, ("13.0", [75, 80, 90])),
        ("", None, {"KERAS_SCAN_CUDA": "1"}, ("12.9", [75, 80, 90])),
        ("9.0, 580.1", "13.0", {"KERAS_SCAN_CUDA": "0"}, None),
        ("9.0, 580.1\n8.6, 580.1", "13.0", {}, ("13.0", [86, 90])),
        ("9.0, 550.1", "13.0", {}, ("12.9", [90])),
        ("7.0, 580.1", "13.0", {}, ("12.9", [70])),
        ("8.0, 550.1", None, {}, ("12.9", [80])),
        (
            "",
            "13.0",
            {"KERAS_SCAN_CUDA_ARCHITECTURES": "release"},
            ("12.9", [70, 75, 80, 86, 89, 90, 100, 120]),
        ),
    ],
)
def test_the_choice_of_toolkit(gpus, installed, settings, expected, choose):
    toolkit = choose(gpus, installed, settings)
    assert (toolkit and (toolkit["version"], toolkit["architectures"])) == expected


def test_the_error_gives_each_toolkits_own_misfit(choose):
    with pytest.raises(
        cuda_toolkit.ToolkitError,
        match=r"installed needs driver 580, and this one is 550.*\n.*cannot build for sm_999",
    ):
        choose("99.9, 550.1", "13.0", {})


def test_a_new_glibc_gets_the_flags_that_it_needs(choose, monkeypatch):
    def error(command):
        return None if "-U_GNU_SOURCE" in command else "incompatible with previous function cospi"

    assert choose("9.0, 550.1", None, {})["flags"] == []
    monkeypatch.setattr(cuda_toolkit, "_compile_error", error)
    assert choose("9.0, 550.1", None, {})["flags"] == ["-U_GNU_SOURCE", "-D_DEFAULT_SOURCE"]


@needs_cuda_build
def test_a_real_nvcc_blames_a_compiler_that_is_too_new(tmp_path, monkeypatch):
    toolkit = cuda_toolkit.choose()
    compiler = tmp_path / "g++"
    compiler.write_text(f'#!/bin/sh\nexec {toolkit["compiler"]} -w -U__GNUC__ -D__GNUC__=99 "$@"')
    compiler.chmod(0o755)
    monkeypatch.setenv("CXX", str(compiler))
    with pytest.raises(cuda_toolkit.ToolkitError, match=r"unsupported GNU version.*Set CXX"):
        cuda_toolkit._inspect(toolkit["nvcc"], [75], None)
