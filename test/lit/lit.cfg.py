"""Configures lit: the test files, and the programs that a RUN line may name.

RUN lines see Frit's tools, LLVM's FileCheck, not, count and split-file, and the
validators ptxas and spirv-val. `-Dbuild=DIR` and `-Dllvm_tools=DIR` say where.
"""

import os
import platform
from pathlib import Path

import lit.formats

here = Path(__file__).resolve().parent
root = here.parents[1]
build = Path(lit_config.params.get("build", os.environ.get("FRIT_BUILD_DIR", root / "build")))
llvm_tools = lit_config.params.get("llvm_tools", "/usr/lib/llvm-22/bin")

config.name = "Frit"
config.test_format = lit.formats.ShTest(execute_external=False)
config.suffixes = [".mlir", ".test"]
config.excludes = ["Inputs"]
config.test_source_root = str(here)
config.test_exec_root = str(build.resolve() / "test/lit")
config.available_features.add(platform.machine())
if "ASAN_OPTIONS" in os.environ:
    config.available_features.add("asan")

search = [build.resolve() / "bin", build.resolve() / "tools/bin", llvm_tools, os.environ["PATH"]]
config.environment["PATH"] = os.pathsep.join(map(str, search))
config.environment["FILECHECK_OPTS"] = "--enable-var-scope --allow-unused-prefixes=false"
config.environment["NODEVICE_SELECT"] = "1"
config.environment.update({k: v for k, v in os.environ.items() if k.startswith("VK_")})
config.environment.update({k: v for k, v in os.environ.items() if k.endswith("SAN_OPTIONS")})

config.substitutions += [
    ("%examples", str(root / "examples")),
    ("%plugin", str(build.resolve() / "lib/FritPlugin.so")),
    ("%ptxas", "ptxas -o /dev/null"),
    ("%spirv-val", "spirv-val --target-env vulkan1.3"),
]
