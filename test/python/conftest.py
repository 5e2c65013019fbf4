"""Points the tests at a build, and gives them the devices to run on."""

import os
import re
import sys

import pytest

pytest.register_assert_rewrite("harness")

from harness import build  # noqa: E402

sys.path.insert(0, str(build.PACKAGE_DIR))
os.environ["PYTHONPATH"] = os.pathsep.join(
    filter(None, [str(build.PACKAGE_DIR), os.environ.get("PYTHONPATH")])
)
build.enable_validation_layer()
if "PYTEST_XDIST_WORKER" in os.environ:
    # A thread that spins while it waits would take its core from another worker.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")


def pytest_addoption(parser):
    parser.addoption("--targets", help="target specs to run on, separated by commas")


def pytest_generate_tests(metafunc):
    """Runs each test that takes `target` on every back end that has a device."""
    if "target" in metafunc.fixturenames and not any(
        "target" in str(mark.args[0]).replace(",", " ").replace("'", " ").split()
        for mark in metafunc.definition.iter_markers("parametrize")
    ):
        chosen = metafunc.config.getoption("targets")
        targets = re.split(",(?=cpu|cuda|vulkan)", chosen) if chosen else build.devices()
        metafunc.parametrize("target", targets)


def pytest_sessionstart(session):
    if build.IN_CI and "vulkan" not in build.devices():
        raise pytest.UsageError("CI needs a Vulkan device: install mesa-vulkan-drivers")
    if build.IN_CI and not build.has_validation_layer():
        raise pytest.UsageError("CI needs the Vulkan validation layer: vulkan-validationlayers")


@pytest.fixture
def device(target):
    """PyTorch's device, for a test of a whole model."""
    if target == "vulkan":
        pytest.skip("the models run where PyTorch keeps their weights")
    return "cuda" if target.startswith("cuda") else "cpu"


@pytest.fixture
def vulkan():
    """The Vulkan target, for a test that is about that back end alone."""
    if "vulkan" not in build.devices():
        pytest.skip("no Vulkan device")
    return "vulkan"


@pytest.fixture
def cuda():
    """The CUDA target, for a test that is about that back end alone."""
    if "cuda" not in build.devices():
        pytest.skip("no CUDA device")
    return "cuda"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """Fails a test during which the validation layer spoke in this process."""
    report = yield
    if report.when == "call" and report.passed and build.VALIDATION.search(report.capstdout):
        report.outcome = "failed"
        report.longrepr = "the Vulkan validation layer was not silent"
    return report
