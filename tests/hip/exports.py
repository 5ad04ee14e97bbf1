#!/usr/bin/python3
"""Every launch, copy, fill and allocation that a vendor's library exports has a hook."""
import os
import re
import subprocess
import unittest
from pathlib import Path

from tests.python_tests import BUILD, main

WORK = re.compile(r"Launch|Memcpy|Memset|[Aa]lloc(?!ation)|Array(3D)?Create|MemCreate"
                  r"|GetProcAddress|GetDriverEntryPoint")

# What looks like work by its name, and why the gate lets it pass.
EXEMPT = {
    r"LaunchHostFunc": "it runs on the CPU",
    r"Host(Alloc|Malloc)|(Alloc|Malloc)Host": "it takes host memory",
    r"Graph.*(Memcpy|Memset)Node": "the graph's launch is paced",
    r"MemAllocNodeGetParams": "it only reads",
}


def exports(library):
    listing = subprocess.run(["nm", "--dynamic", "--defined-only", library], check=True,
                             capture_output=True, text=True).stdout
    return {line.split()[-1].split("@")[0] for line in listing.splitlines()}


def unhooked(library, hooks):
    names = exports(library)
    # CUDA keeps its 32-bit interface, from before release 3.2, under the names without _v2.
    work = {name for name in names if WORK.search(name) and f"{name}_v2" not in names}
    assert len(work) > 50, f"{library} exports only {sorted(work)}"
    return sorted(name for name in work - hooks
                  if not any(re.search(pattern, name) for pattern in EXEMPT))


class Hooks(unittest.TestCase):
    maxDiff = None
    hooks = exports(BUILD / "lib/gpuarb/libgpuarb-gate.so")

    def hip(self, release):
        standin = BUILD / f"tests/standin-hip{release}.so"
        if not standin.exists():
            self.skipTest(f"HIP {release} is not here")
        needed = subprocess.run(["ldd", standin], capture_output=True, text=True).stdout
        return re.search(r"libamdhip64\S* => (\S+)", needed)[1]

    def test_hip_5(self):
        self.assertEqual(unhooked(self.hip(5), self.hooks), [])

    def test_hip_6(self):
        self.assertEqual(unhooked(self.hip(6), self.hooks), [])

    def test_hip_7(self):
        self.assertEqual(unhooked(self.hip(7), self.hooks), [])

    def test_cuda(self):
        stub = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "lib64/stubs/libcuda.so")
        if not stub.exists():
            self.skipTest("the CUDA toolkit is not installed")
        self.assertEqual(unhooked(stub, self.hooks), [])

    def test_a_missing_hook_is_noticed(self):
        for name in "hipLaunchKernel", "hipMemcpyAsync", "hipMemsetD8", "hipMalloc", "hipMemCreate":
            self.assertEqual(unhooked(self.hip(5), self.hooks - {name}), [name])


if __name__ == "__main__":
    main()
