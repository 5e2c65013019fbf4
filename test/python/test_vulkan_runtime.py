"""The Vulkan runtime, on the real loader and behind a mock one (vulkan_mock.c)."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import frit
from bench.tracing import trace
from harness import build, load, run_tool

DOUBLE = trace(lambda x: x + x, "?xf32")


@pytest.fixture(scope="module")
def mock_folder(tmp_path_factory):
    probe = subprocess.run(
        ["cc", "-E", "-"], input=b"#include <vulkan/vulkan.h>", capture_output=True
    )
    if probe.returncode != 0 and not build.IN_CI:
        pytest.skip("the mock loader needs Vulkan's headers")
    folder = tmp_path_factory.mktemp("mock")
    source = Path(__file__).with_name("vulkan_mock.c")
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", folder / "libvulkan.so.1"], check=True)
    return folder


def with_loader_in(folder):
    paths = filter(None, [str(folder), os.environ.get("LD_LIBRARY_PATH")])
    return {"LD_LIBRARY_PATH": os.pathsep.join(paths)}


@pytest.fixture
def mock(vulkan, mock_folder):
    """Gives the environment in which the mock loader behaves as some words say."""
    mapped = Path("/proc/self/maps").read_text().split()
    loader = next(path for path in mapped if "/libvulkan.so" in path)
    common = with_loader_in(mock_folder) | {"MOCK_LOADER": loader}
    return lambda words: common | {"MOCK_VULKAN": words}


def check_under(env, text=DOUBLE, target="vulkan", *flags, status=0):
    """Runs `text` and checks it. Returns what was written to stderr."""
    flags = ["-", f"--target={target}", "--check", *flags]
    done = run_tool("frit-run", *flags, source=text, env=env, status=status)
    return done.stdout + done.stderr


def events(said):
    return [line.removeprefix("mock: ") for line in said.splitlines() if line.startswith("mock: ")]


def test_no_loader(tmp_path):
    (tmp_path / "libvulkan.so.1").touch()
    env = with_loader_in(tmp_path)
    assert "no vulkan device: cannot load the Vulkan loader" in check_under(env, status=1)
    check_under(env, DOUBLE, "cpu")
    run_tool("frit-compile", "-", "--target=vulkan", "--emit=asm", source=DOUBLE, env=env)


def test_no_driver(vulkan, tmp_path):
    env = dict.fromkeys(["VK_DRIVER_FILES", "VK_ICD_FILENAMES"], str(tmp_path / "none.json"))
    assert "the Vulkan loader found no driver" in check_under(env, status=1)
    check_under(env, DOUBLE, "cpu")


def test_a_lost_device_stays_lost(mock):
    said = check_under(mock("lost trace"), DOUBLE + DOUBLE.replace("@main", "@next"), status=1)
    assert "the Vulkan device was lost" in said
    assert "cannot be used again" in said
    assert events(said).count("submit") == 1
    check_under(mock("lost"), DOUBLE, "cpu")


def test_a_full_device(mock):
    assert "the Vulkan device is out of memory" in check_under(mock("full"), status=1)


def test_a_card_comes_before_software(mock):
    said = run_tool("frit-run", "--list-devices", env=mock("twice")).stdout
    assert 0 <= said.find("Mock card") < said.find("Mock software")


def test_a_module_refuses_a_device_that_lacks_what_it_needs(mock):
    wide = trace(lambda x: x + x, "8xf64")
    assert "the module needs float64" in check_under(mock("bare"), wide, "vulkan:desktop", status=1)
    assert "float64=true" in check_under(mock("bare"), wide, status=1)
    check_under(mock("bare"), trace(lambda x: x + x, "8xf32"), "vulkan:desktop")


def test_a_module_refuses_subgroups_of_another_size(vulkan):
    text = trace(lambda x: x.sum(1), "64x4096xf32")
    said = check_under({}, text, f"{vulkan},subgroup_size=2", status=1)
    assert "the module needs subgroup_size=2" in said


def test_a_card_is_reached_through_staging(mock):
    """The tensors are longer than the staging buffer."""
    said = check_under(mock("discrete trace"), DOUBLE, "vulkan", "--size=4200001")
    assert events(said).count("copy") >= 4


@pytest.mark.parametrize(("dtype", "align"), [("i8", 1), ("f16", 2), ("f32", 4), ("f32", 16)])
def test_tensors_start_between_the_places_where_bindings_can(mock, dtype, align):
    text = trace(lambda x: x + x, f"1000x{dtype} {{frit.align = {align}}}")
    check_under(mock("discrete"), text)
    check_under(mock("discrete"), text, "vulkan,storage8=false,storage16=false")


def test_only_dependent_kernels_are_separated(mock):
    def work(body):
        text = trace(body, "64xf32", "32xf32")
        said = check_under(mock("trace"), text, "vulkan", "--no-fuse")
        return " ".join(event.split()[0] for event in events(said))

    assert work(lambda a, b: (a + a, b + b)).count("barrier dispatch dispatch barrier") == 1
    assert work(lambda a, b: (a + a).exp()).count("dispatch barrier dispatch") == 1


def test_a_dispatch_keeps_to_the_groups_of_an_axis(mock):
    said = check_under(mock("trace"), DOUBLE, "vulkan,max_groups=3", "--size=400001")
    boxes = [event.split()[1:] for event in events(said) if event.startswith("dispatch")]
    assert ["3", "3", "3"] in boxes
    assert max(int(extent) for box in boxes for extent in box) == 3


def test_validation_fails_the_call(mock):
    if os.environ.get("FRIT_VULKAN_VALIDATE") != "1":
        pytest.skip("no validation layer")
    text = trace(lambda x: (x + x).exp(), "64xf32")
    with pytest.raises(AssertionError, match=r"(?s)not silent.*layer reports.*READ.AFTER.WRITE"):
        check_under(mock("reckless"), text, "vulkan", "--no-fuse", status=1)


def test_replays_follow_their_arguments(vulkan):
    """More calls than are remembered, on tensors that stay on the device and are then freed."""
    scale = load(trace(lambda x, k: x * k, "?xf32", "f32"), vulkan)
    for size in [5, 300, 5]:
        data = np.arange(size, dtype=np.float32)
        x, y = frit.Tensor(data, vulkan), frit.Tensor(data, vulkan)
        for k in [*range(20), *range(20, 0, -1)]:
            scale(x, float(k), out=y)
            np.testing.assert_array_equal(y.numpy(), data * k)


def test_calls_from_several_threads(vulkan):
    double = load(DOUBLE, vulkan)
    inputs = [np.arange(size, dtype=np.float32) for size in range(64)]
    with ThreadPoolExecutor(8) as pool:
        for x, y in zip(inputs, pool.map(double, inputs), strict=True):
            np.testing.assert_array_equal(y, x + x)


def test_timing_leaves_the_results(vulkan):
    said = check_under({}, DOUBLE, vulkan, "--bench")
    assert "@main: ok" in said
