"""Compiling, inspecting, saving and loading through the Python package."""

import ctypes
import gc
import pickle
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import frit
from harness import assemble_ptx, load
from harness.processes import run_python

SCALE = """
func.func @scale(%x: tensor<?x4xf32> {frit.name = "x"}, %by: f32 {frit.name = "by"})
    -> (tensor<?x4xf32> {frit.name = "y"}) {
  %y = pw.map (%a = %x) : (tensor<?x4xf32>) -> tensor<?x4xf32> {
    %b = arith.mulf %a, %by : f32
    pw.yield %b : f32
  }
  return %y : tensor<?x4xf32>
}
"""
X = np.arange(12, dtype=np.float32).reshape(3, 4)


@pytest.fixture(scope="module")
def scale():
    return frit.compile(SCALE)


def python(code, **environment):
    """Runs a program that has SCALE and X, in a process of its own."""
    prelude = f"SCALE = {SCALE!r}\nX = np.ones((1 << 18, 4), 'f')\n"
    done = run_python(prelude + code, **environment)
    assert done.stderr == ""
    return done.stdout.strip()


def test_a_module_describes_itself(scale):
    function = scale["scale"]
    assert scale.backend == "cpu"
    assert scale.target.startswith("cpu:x86-64")
    assert repr(function) == "scale(x: float32[?, 4], by: float32) -> (y: float32[?, 4])"
    assert function.arguments[0].shape == (None, 4)
    assert function.arguments[1].shape is None
    (kernel,) = scale.kernels
    assert any("pw.map" in op for op in kernel.ops)
    assert kernel.formula in scale.report()


def test_functions_are_found_by_name():
    module = frit.compile(SCALE + SCALE.replace("@scale", "@shift").replace("mulf", "addf"))
    np.testing.assert_array_equal(module["scale"](X, 3), X * 3)
    np.testing.assert_array_equal(module["shift"](X, 3), X + 3)
    with pytest.raises(frit.ArgumentError, match=r"no function 'main': .* \['scale', 'shift'\]"):
        module(X, 3)


@pytest.mark.parametrize("name", ["device", "1", "a b", "f() {}\n.entry é", "f_0"])
def test_a_function_may_have_any_name(name, target):
    quoted = "".join(f"\\{byte:02X}" for byte in name.encode())
    source = SCALE.replace("@scale", "@f") + SCALE.replace("@scale", f'@"{quoted}"')
    np.testing.assert_array_equal(load(source, target)[name](X, 3), X * 3)
    entries = re.findall(r"\.entry (.*)", frit.emit(source, "ptx", "cuda:sm_80"))
    assert entries and all(re.fullmatch(r"\w+\(", entry, re.ASCII) for entry in entries)
    assemble_ptx(source)


@pytest.mark.parametrize("name", ["out", "stream", "repeats", "self"])
def test_an_argument_may_have_the_name_of_an_option(name):
    function = frit.compile(SCALE.replace('"x"', f'"{name}"'))["scale"]
    np.testing.assert_array_equal(function(**{name: X}, by=3), X * 3)
    assert function.time(**{name: X}, by=3).kernels
    y = np.empty_like(X)
    assert function(X, by=2, out=y) is y


def test_a_function_outlives_its_module():
    function = frit.compile(SCALE)["scale"]
    gc.collect()
    np.testing.assert_array_equal(function(X, 2), X * 2)


def test_a_saved_module_runs_the_same(target, tmp_path):
    module = frit.compile(SCALE, target)
    module.save(tmp_path / "scale.frit")
    assert [path.name for path in tmp_path.iterdir()] == ["scale.frit"]
    for copy in frit.load(tmp_path / "scale.frit"), pickle.loads(pickle.dumps(module)):
        assert bytes(copy) == bytes(module)
        np.testing.assert_array_equal(copy(X, 2), X * 2)


def test_a_pickled_device_serves_in_another_process():
    device = pickle.dumps(frit.devices()[0])
    python(f"import pickle; frit.Tensor(X, pickle.loads({device!r}))")


def test_compiling_twice_gives_the_same_bytes(target):
    assert bytes(frit.compile(SCALE, target)) == bytes(frit.compile(SCALE, target))


def test_a_damaged_file_is_named(scale, tmp_path):
    path = tmp_path / "bad.frit"
    path.write_bytes(bytes(scale)[:-1] + b"?")
    with pytest.raises(frit.ModuleError, match=r"bad\.frit: the module is damaged"):
        frit.load(path)


def test_a_failed_save_names_the_path(scale, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent/scale\.frit"):
        scale.save(tmp_path / "absent" / "scale.frit")


def test_a_compile_error_gives_the_place(tmp_path):
    path = tmp_path / "typo.mlir"
    path.write_text(SCALE.replace("%a, %by", "%a, %typo"))
    with pytest.raises(frit.CompileError) as raised:
        frit.compile(path)
    assert f"{path}:5:25: error: use of undeclared SSA value name" in str(raised.value)
    assert "%b = arith.mulf %a, %typo : f32" in str(raised.value)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("", {}, "expected a public function"),
        (SCALE, {"target": "tpu"}, "^error: unknown target 'tpu'"),
        (SCALE, {"pipeline_options": "speed=11"}, "invalid pipeline options 'speed=11'"),
        (SCALE, {"pipeline_options": "stop-after=unfuse"}, "can only emit MLIR"),
        (f"{SCALE} module @device {{{SCALE}}}", {}, "found one in a nested module"),
        (SCALE.replace("@scale", '@"a\\00b"'), {}, "name without a NUL"),
    ],
    ids=["empty", "target", "option", "stopped", "nested", "NUL"],
)
def test_a_bad_request_is_refused(source, options, message):
    with pytest.raises(frit.CompileError, match=message):
        frit.compile(source, **options)


def test_a_request_of_the_wrong_form_is_refused():
    with pytest.raises(frit.ArgumentError, match=r"pass Path\('model.mlir'\)"):
        frit.compile("model.mlir")
    for target in (3, "cpu\0:x86-64-v2"):
        with pytest.raises(frit.ArgumentError, match="expected the target as a str"):
            frit.compile(SCALE, target)


def test_emitting_text():
    assert ".target sm_80" in frit.emit(SCALE, "ptx", "cuda:sm_80")
    assert "kernel.program" in frit.emit("\ufeff" + SCALE, "mlir")
    with pytest.raises(frit.CompileError, match="PTX is for a CUDA target, found 'cpu'"):
        frit.emit(SCALE, "ptx")


def test_only_a_call_needs_the_device():
    program = """
module = frit.compile(SCALE, "cuda")
print(module.target)
try:
    module(X, 2)
except frit.DeviceError as error:
    print(error)
print(frit.compile(SCALE)(X, 2).max())
"""
    compiled, refusal, result = python(program, CUDA_VISIBLE_DEVICES="").splitlines()
    assert compiled == "cuda:sm_80"
    assert refusal.startswith("no cuda device: ")
    assert result == "2.0"


def test_each_device_compiles_for_itself():
    devices = frit.devices()
    assert str(devices[0]) == "cpu:0"
    for device in devices:
        np.testing.assert_array_equal(frit.compile(SCALE, device)(X, 2), X * 2)


def test_threads_compile_and_call_at_once(target):
    shared = frit.compile(SCALE, target)

    def work(by):
        x = np.full((1000 * by, 4), by, np.float32)
        modules = [frit.compile(SCALE, target), *[shared] * 20]
        return all((module(x, by) == by * by).all() for module in modules)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(1, 9)))


def test_a_forked_child_compiles_and_calls():
    program = """
import os, warnings
warnings.simplefilter("ignore", DeprecationWarning)
module = frit.compile(SCALE)
module(X, 2)
if os.fork() == 0:
    os._exit(int(module(X, 3).min() + frit.compile(SCALE)(X, 4).min()))
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert python(program, FRIT_NUM_THREADS="3") == "7"


def test_compiling_leaves_the_signal_handlers_alone():
    program = """
import ctypes, signal
def get_handlers():
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGSEGV, signal.SIGUSR1:
        ctypes.CDLL(None).sigaction(number, None, action := (ctypes.c_size_t * 32)())
        yield action[0]
before = list(get_handlers())
frit.compile(SCALE)(X, 2)
print(list(get_handlers()) == before)
"""
    assert python(program) == "True"


def test_importing_brings_no_torch_and_exports_no_llvm():
    assert python("import sys; print('torch' in sys.modules)") == "False"
    library = ctypes.CDLL(str(Path(frit.__file__).with_name("libfrit.so")))
    assert hasattr(library, "fritRun")
    assert not hasattr(library, "LLVMContextCreate")


def test_timing_names_each_kernel(target):
    function = frit.compile(SCALE, target)["scale"]
    assert list(function.time(X, 2, repeats=2).kernels) == [
        kernel.name for kernel in function.kernels
    ]
