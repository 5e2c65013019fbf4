"""An installed Frit serves a project of its own: examples/embed, built in another folder."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from harness import ROOT, devices
from harness.build import BUILD_DIR, SANITIZED

CACHE = BUILD_DIR / "CMakeCache.txt"
pytestmark = pytest.mark.skipif(SANITIZED or not CACHE.exists(), reason="needs a plain build")


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def setting(name):
    return re.search(rf"^{name}:\w+=(.*)$", CACHE.read_text(), re.M)[1]


def check_minilm(prefix, folder):
    """A C program, built by pkg-config's word, needs the runtime alone."""
    import torch
    from transformers import AutoModel

    from test_minilm import MODEL, reference

    search = {"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
    flags = call("pkg-config", "--cflags", "--libs", "frit-runtime", env=os.environ | search)
    program, source = folder / "minilm", ROOT / "examples/embed/minilm.c"
    compiler = setting("CMAKE_C_COMPILER")
    call(compiler, source, "-o", program, *shlex.split(flags), f"-Wl,-rpath,{prefix}/lib")

    runtime = prefix / "lib/libfrit-runtime.so"
    assert runtime.stat().st_size < 2_000_000
    assert b"llvm::" not in runtime.read_bytes() and b"N4llvm" not in runtime.read_bytes()
    needed = set(re.findall(r"\blib([\w+-]+)\.so", call("ldd", program)))
    assert needed <= {"frit-runtime", "c", "m"}

    sys.path.insert(0, str(ROOT / "examples/minilm"))
    from export import export

    export(MODEL, ["cpu"], folder)
    ids = torch.tensor([[101, 1037, 21624, 19976, 2015, 15932, 102]])
    files = folder / "minilm.frit", folder / "minilm.safetensors"
    printed = call(program, *files, *ids[0].tolist())
    expected = reference(AutoModel.from_pretrained(MODEL).eval(), ids, ids > 0)[0]
    np.testing.assert_allclose(np.array(printed.split(), float), expected, atol=1e-5)


def check_builder(program):
    a, w = np.arange(-3.0, 3.0).reshape(2, 3), np.array([0.5, 1, 2])
    y = (a * w + 0.25) / (1 + np.exp(-(a * w + 0.25)))
    lines = (ROOT / "examples/embed/builder.cpp").read_text().splitlines()
    wrong = next(i for i, line in enumerate(lines, 1) if "a + w.narrow" in line)
    for target in devices():
        values, error = call(program, target).splitlines()[:2]
        np.testing.assert_allclose(np.array(values.split(), float), y.ravel(), rtol=1e-5)
        assert re.search(rf"builder.cpp:{wrong}:\d+: error: add: .* do not broadcast", error)


def check_foreign_dialect(program, folder):
    """toy.roll joins its neighbours' kernel, and has a gradient."""
    import frit

    source, module = ROOT / "examples/embed/toy/example.mlir", folder / "toy.frit"
    x, g = np.random.default_rng(0).normal(size=(2, 3, 8)).astype(np.float32)
    y = np.exp(np.roll(x, 3, 1)) * x
    call(program, source, module)
    assert len(frit.load(module).kernels) == 1
    np.testing.assert_allclose(frit.load(module)(x), y, rtol=1e-5)

    call(program, source, module, "vjp")
    gradient = g * np.exp(np.roll(x, 3, 1)) + np.roll(g * y, -3, 1)
    np.testing.assert_allclose(frit.load(module)(x, g)[1], gradient, rtol=1e-4, atol=1e-5)


@pytest.fixture
def prefix(tmp_path):
    """An installation that has been moved."""
    call("cmake", "--install", BUILD_DIR, "--prefix", tmp_path / "first")
    yield (tmp_path / "first").rename(tmp_path / "prefix")
    shutil.rmtree(tmp_path)


def test_the_wheel_carries_the_licences_of_what_it_links(tmp_path):
    notice = Path("/usr/share/doc/llvm-22-dev/copyright")
    if not notice.exists():
        pytest.skip("needs Debian's LLVM")
    call("cmake", "--install", BUILD_DIR, "--component", "wheel", "--prefix", tmp_path)
    licences = {path.name: path.read_text() for path in (tmp_path / "frit/licenses").iterdir()}
    shutil.rmtree(tmp_path)
    assert licences["llvm-22-dev.txt"] == notice.read_text()
    assert "TERMS AND CONDITIONS" in licences["Apache-2.0.txt"]


def test_a_build_by_pip_names_what_is_missing(tmp_path):
    mlir = tmp_path / "lib/cmake/mlir"

    def refusal(*command):
        settings = os.environ | {"MLIR_DIR": str(mlir)}
        done = subprocess.run(command, capture_output=True, text=True, env=settings)
        assert done.returncode == 1
        return " ".join(done.stderr.split())

    hook = "CMAKE_PROJECT_TOP_LEVEL_INCLUDES=cmake/Wheel.cmake"
    check = "cmake", "-S", ROOT, "-B", tmp_path / "build", "--fresh", f"-D{hook}"
    assert f"MLIR_DIR is {mlir}, which holds no MLIRConfig.cmake" in refusal(*check)
    mlir.mkdir(parents=True)
    (mlir / "MLIRConfig.cmake").touch()
    said = refusal(*check)
    assert f"lacks: {tmp_path}/bin/clang++ " in said and "MLIRConfig" not in said


def test_an_outside_project(prefix, tmp_path):
    assert "frit-compile" in call(prefix / "bin/frit-compile", "--version")
    source, build = shutil.copytree(ROOT / "examples/embed", tmp_path / "embed"), tmp_path / "build"
    compilers = [f"-D{name}={setting(name)}" for name in ("CMAKE_C_COMPILER", "CMAKE_CXX_COMPILER")]
    call("cmake", "-GNinja", "-S", source, "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}", *compilers)
    call("cmake", "--build", build)
    check_builder(build / "builder")
    check_foreign_dialect(build / "toy/toy-compile", tmp_path)
    check_minilm(prefix, tmp_path)
