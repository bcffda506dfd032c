"""Wheels, the portable build, and the messages of a build that cannot go on."""

import json
import os
import shutil
import sys
import tarfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import pytest
import tensorflow as tf

from _keras_scan.installed import BUILD
from bazel import conda, frameworks, launcher, native_library
from tests.manual import JAX_EXAMPLE
from tests.project.installed import new_environment, run_example
from tests.support import ROOT, needs_native_build, run, run_python
from tf_ops._tensorflow.library import BINDING


def build(kind, source, folder, **environment):
    run(
        sys.executable,
        "-m",
        "build",
        f"--{kind}",
        "--no-isolation",
        "--outdir",
        folder,
        source,
        cwd=folder,
        **environment,
    )
    return next(folder.glob("*.whl" if kind == "wheel" else "*.tar.gz"))


def run_example_from(wheel, folder):
    zipfile.ZipFile(wheel).extractall(folder / "site")
    return run_example(folder, PYTHONPATH=str(folder / "site"))


@pytest.mark.thorough
@needs_native_build
def test_wheels_and_the_sdist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("native")
    wheel = build("wheel", ROOT, folder)
    assert wheel.name.endswith(f"-py3-none-linux_{os.uname().machine}.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert {"tf_ops/py.typed", "keras_layers/py.typed"} <= set(archive.namelist())
        (metadata,) = (name for name in archive.namelist() if name.endswith("/METADATA"))
        declared = archive.read(metadata).decode()
        assert f"tensorflow=={tf.__version__.rpartition('.')[0]}.*" in declared
        assert "numpy<2.6" in declared
        for name in archive.namelist():
            for path in (ROOT, conda.cache_folder(), sys.prefix):
                assert os.fsencode(path) not in archive.read(name), name
    info = run_example_from(wheel, folder)
    assert (info["native"], info["tensorflow"]) == (True, tf.__version__)

    folder = tmp_path_factory.mktemp("portable")
    with tarfile.open(build("sdist", ROOT, folder)) as archive:
        archive.extractall(folder / "source", filter="data")
    (source,) = (folder / "source").iterdir()
    for needed in [*ROOT.glob("cc/**/*"), *ROOT.glob("bazel/**/*BUILD"), ROOT / ".bazelrc"]:
        assert (source / needed.relative_to(ROOT)).exists()
    wheel = build("wheel", source, folder, KERAS_SCAN_PORTABLE="1", PATH="/nowhere")
    assert wheel.name.endswith("-py3-none-any.whl")
    info = run_example_from(wheel, folder)
    assert (info["native"], info["simd"], info["cuda"]) == (False, None, None)


def requirements_beside(installed, **environment):
    """What setup.py asks for under pip's isolation, for a user who has that TensorFlow."""
    code = f"""
        import json, runpy, setuptools
        from bazel import frameworks as wheels
        wheels.outside_isolation = lambda _: {installed!r} and wheels.Wheel(*{installed!r}, None)
        wheels.importable = lambda _: None
        def setup(install_requires, setup_requires, **_):
            print(json.dumps([r for r in install_requires + setup_requires if "tensorflow" in r]))
        setuptools.setup = setup
        try: runpy.run_path("setup.py")
        except SystemExit as error: print(json.dumps([error.code]))
    """
    return json.loads(run_python(code, **{"KERAS_SCAN_PORTABLE": "0"} | environment))


@needs_native_build
@pytest.mark.parametrize(
    ("installed", "setting", "expected"),
    [
        (("tensorflow", "2.20.0"), None, ["tensorflow==2.20.*"]),
        (("tensorflow-cpu", "2.21.0"), None, ["tensorflow-cpu==2.21.*"]),
        (("tensorflow-cpu", "2.21.0"), "tensorflow-cpu", ["tensorflow-cpu==2.21.*"]),
        (("tensorflow", "2.22.0"), "all", []),
        (None, None, ["tensorflow<=2.22.99,>=2.20"] * 2),
        (
            ("tensorflow", "2.22.0"),
            "tensorflow==2.20.*",
            ["tensorflow<=2.22.99,==2.20.*,>=2.20"] * 2,
        ),
    ],
)
def test_the_build_is_for_the_users_tensorflow(installed, setting, expected):
    assert (
        requirements_beside(installed, **{"KERAS_SCAN_TENSORFLOW": setting} if setting else {})
        == expected
    )


@needs_native_build
@pytest.mark.parametrize(
    ("backends", "expected"), [("jax", []), ("tensorflow,jax", ["tensorflow==2.21.*"])]
)
def test_a_build_for_jax_alone_needs_no_tensorflow(backends, expected):
    assert requirements_beside(("tensorflow", "2.21.0"), KERAS_SCAN_BACKENDS=backends) == expected


@needs_native_build
@pytest.mark.parametrize(
    ("backends", "jaxlib", "message"),
    [
        ("torch", None, "must be tensorflow, jax, or both"),
        ("jax", None, "pip install 'jax>=.*jaxlib is not installed"),
        ("jax", frameworks.Wheel("jaxlib", "0.9.0", None), "pip install 'jax>=.*jaxlib 0.9.0"),
    ],
)
def test_a_backend_that_cannot_be_built_is_named(backends, jaxlib, message, tmp_path, monkeypatch):
    monkeypatch.setenv("KERAS_SCAN_BACKENDS", backends)
    monkeypatch.setattr(frameworks, "importable", lambda _: jaxlib)
    with pytest.raises(native_library.BuildError, match=message):
        native_library.build(tmp_path)


@needs_native_build
def test_a_tensorflow_that_is_too_old_is_refused_and_not_replaced():
    (message,) = requirements_beside(("tensorflow", "2.19.1"))
    assert "need TensorFlow 2.20, 2.21, 2.22, and 2.19.1 is installed" in message


def test_the_users_tensorflow_is_found_past_pips_isolation(tmp_path, monkeypatch):
    """pip hides the installed packages with a module like this one."""
    hide = "import sys; sys.path[:] = [p for p in sys.path if 'site-packages' not in p]"
    (tmp_path / "sitecustomize.py").write_text(hide)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert frameworks.importable(frameworks.TENSORFLOW) is None
    found = frameworks.outside_isolation(frameworks.TENSORFLOW)
    assert (found.version, found.folder) == (tf.__version__, Path(tf.__file__).parent)


@pytest.mark.opt_in
@pytest.mark.parametrize("source", ["wheel", "sdist", "git", "portable"])
def test_pip_installs_into_a_new_environment(source, tmp_path):
    python, install = new_environment(tmp_path)
    if source == "wheel":  # Built on tensorflow, used on tensorflow-cpu.
        install(f"tensorflow-cpu=={tf.__version__}")
        install("--no-deps", build("wheel", ROOT, tmp_path))
    elif source == "portable":  # With no compiler in reach.
        install(build("sdist", ROOT, tmp_path), KERAS_SCAN_PORTABLE="1", PATH="/nowhere")
    else:
        target = f"git+file://{ROOT}" if source == "git" else build("sdist", ROOT, tmp_path)
        install(target, KERAS_SCAN_CUDA="0")
    assert run_example(tmp_path, python)["native"] == (source != "portable")


@pytest.mark.opt_in
def test_pip_installs_it_for_jax_alone(tmp_path):
    python, install = new_environment(tmp_path)
    install("jax", "scipy")
    printed = install(ROOT, KERAS_SCAN_BACKENDS="jax", KERAS_SCAN_CUDA="0")
    assert "tensorflow" not in printed.splitlines()[-1]
    run(python, "-c", JAX_EXAMPLE, cwd=tmp_path)


@pytest.mark.thorough
@needs_native_build
@pytest.mark.parametrize(("built_for", "library"), [("2.19.0", None), (tf.__version__, b"rubbish")])
def test_a_library_that_does_not_fit_names_both_versions_and_the_remedy(
    built_for, library, tmp_path
):
    for package in ("_keras_scan", "tf_ops"):
        shutil.copytree(ROOT / package, tmp_path / package)
    record = BUILD | {"tensorflow": {built_for.rpartition(".")[0]: built_for}}
    (tmp_path / native_library.RECORD).write_text(json.dumps(record))
    (tmp_path / "tf_ops" / BINDING.name).write_bytes(library or b"")
    message = run_python(
        "try: import tf_ops\nexcept ImportError as error: print(error)", cwd=tmp_path
    )
    for part in (
        f"built for TensorFlow {built_for}",
        f"installed TensorFlow {tf.__version__}",
        "pip install --force-reinstall --no-deps .",
        "KERAS_SCAN_PORTABLE=1",
    ):
        assert part in message


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("KERAS_SCAN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("KERAS_SCAN_CUDA", "0")


@needs_native_build
def test_a_missing_compiler(tmp_path, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(native_library.BuildError, match=r"no-such-compiler.*apt-get install g\+\+"):
        native_library.build(tmp_path)


@needs_native_build
def test_an_unsupported_platform(tmp_path):
    with (
        mock.patch("platform.system", return_value="Darwin"),
        pytest.raises(native_library.BuildError, match=r"Darwin.*KERAS_SCAN_PORTABLE=1"),
    ):
        native_library.build(tmp_path)


@needs_native_build
def test_a_failed_fetch(empty_cache, tmp_path, monkeypatch):
    monkeypatch.setenv("KERAS_SCAN_CONDA_CHANNEL", (tmp_path / "no_channel").as_uri())
    monkeypatch.setattr(launcher, "_is_usable", lambda path: False)
    with pytest.raises(native_library.BuildError, match=r"(?s)could not fetch bazel.*on PATH"):
        native_library.build(tmp_path / "package")
    assert not (tmp_path / "package").exists()


def test_interrupted_and_concurrent_fetches_leave_one_whole_copy(empty_cache, monkeypatch):
    installs = []

    async def install(specs, prefix):
        prefix.mkdir()
        installs.append(prefix)
        (prefix / f"attempt_{len(installs)}").touch()
        if len(installs) == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(conda, "_install", install)
    with pytest.raises(KeyboardInterrupt):
        conda.fetch("bazel")
    with ThreadPoolExecutor(4) as pool:
        (prefix,) = set(pool.map(conda.fetch, ["bazel"] * 4))
    assert sorted(path.name for path in prefix.iterdir()) == [".complete", "attempt_2"]


def test_an_ageing_bazel_is_restamped(tmp_path):
    (tmp_path / "server.jar").touch()
    launcher._restamp(tmp_path)
    assert (tmp_path / "server.jar").stat().st_mtime - tmp_path.stat().st_mtime > 9.9 * 365 * 86400


@pytest.mark.thorough
def test_another_keras_backend_is_refused_in_one_message():
    code = "try: import keras_layers\nexcept ImportError as error: print(error)"
    assert "need Keras's TensorFlow or JAX backend" in run_python(code, KERAS_BACKEND="numpy")
