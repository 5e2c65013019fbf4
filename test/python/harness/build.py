"""Finds the build under test, its devices and the outside tools, and runs programs.

FRIT_BUILD_DIR names a build folder or an unpacked archive; the default is build/.
"""

import functools
import os
import re
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
BUILD_DIR = Path(os.environ.get("FRIT_BUILD_DIR", ROOT / "build")).resolve()
PACKAGE_DIR = BUILD_DIR / "python"
IN_CI = os.environ.get("CI") == "true"
SANITIZED = "libclang_rt.asan" in os.environ.get("LD_PRELOAD", "")

VALIDATION = re.compile(r"Validation (Error|Warning|Performance Warning)|VUID-")


def tool(name):
    """The path of one of Frit's programs."""
    return str(BUILD_DIR / "bin" / name)


def outside_tool(name):
    """The path of a validator, as ./dev installs it or else on PATH, or None."""
    return shutil.which(name, path=f"{BUILD_DIR}/tools/bin{os.pathsep}{os.environ['PATH']}")


def run_tool(name, *arguments, source=None, status=0, binary=False, env=None):
    """Runs one of Frit's programs with `source` as its input, and checks its exit status."""
    done = subprocess.run(
        [tool(name), *map(str, arguments)],
        input=source.encode() if isinstance(source, str) else source or b"",
        capture_output=True,
        env=os.environ | (env or {}),
        timeout=900,
    )
    text, done.stderr = done.stdout.decode(errors="replace"), done.stderr.decode(errors="replace")
    if not binary:
        done.stdout = text
    said = "".join(line for line in text.splitlines(True) if ": ok" not in line and not binary)
    said = (said[:4000] + done.stderr[:4000]).strip()
    if status is not None and done.returncode != status:
        raise AssertionError(f"{name} exited with {done.returncode}, not {status}:\n{said}")
    if VALIDATION.search(text + done.stderr):
        raise AssertionError(f"the Vulkan validation layer was not silent:\n{said}")
    return done


@functools.cache
def devices():
    """The back ends that have a device on this host."""
    import frit

    return list(dict.fromkeys(device.backend for device in frit.devices()))


def has_validation_layer():
    manifest = "share/vulkan/explicit_layer.d/VkLayer_khronos_validation.json"
    return any(Path(prefix, manifest).exists() for prefix in ("/usr", "/usr/local"))


def enable_validation_layer():
    """Turns the layer on, with its checks of barriers, here and in child processes."""
    os.environ.setdefault("NODEVICE_SELECT", "1")  # Mesa's layer complains without a desktop.
    if has_validation_layer():
        os.environ.setdefault("FRIT_VULKAN_VALIDATE", "1")
        os.environ.setdefault(
            "VK_LAYER_ENABLES", "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT"
        )
