#!/usr/bin/env python3
"""The public headers and every example compile without warnings, as C11 and as C++20."""
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

from tests.manual import pages
from tests.python_tests import ROOT, main

CLANG = os.environ["CLANG"]
C, CXX = ["-xc", "-std=c11"], ["-xc++", "-std=c++20"]
CXX17 = ["-xc++", "-std=c++17"]  # the default of ROS 2
WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Werror"]
NVIDIA = ["--target=nvptx64-nvidia-cuda", "-march=sm_60", "--cuda-path=/nonexistent"]
AMD = ["--target=amdgcn-amd-amdhsa", "-mcpu=gfx942", "-nogpulib"]


def extract(folder):
    """Writes each C block of the manual to a file, whose errors name the manual's own lines."""
    for page in pages.PAGES:
        for block in pages.blocks(page):
            if block.language == "c":
                path = folder / f"{page.stem}-{block.line}.c"
                path.write_text(f'#line {block.line} "{page}"\n{block.text}')


class LanguagesTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        temporary = tempfile.TemporaryDirectory()
        cls.addClassCleanup(temporary.cleanup)
        cls.folder = Path(temporary.name)
        extract(cls.folder)
        assert len(list(cls.folder.iterdir())) >= 7, "the manual's examples were not found"
        for header in ROOT.glob("client/include/*.h"):
            (cls.folder / f"{header.stem}.c").write_text(f"#include <{header.name}>\n")
        cls.sources = [*cls.folder.iterdir(), *ROOT.glob("examples/*.c"),
                       ROOT / "tests/kernels/arithmetic.c"]
        cls.kernels = [path for path in cls.sources if "GPUARB_KERNEL(" in path.read_text()]

    def compile(self, *command):
        done = subprocess.run([*command, *WARNINGS, f"-I{ROOT}/client/include", f"-I{ROOT}"],
                              cwd=self.folder, capture_output=True, text=True)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout

    def test_for_the_host(self):
        for compiler in (["gcc", *C], ["g++", *CXX], [CLANG, *C], [CLANG, *CXX]):
            self.compile(*compiler, "-fsyntax-only", *self.sources)

    def test_the_macros_of_the_headers_suit_cxx17(self):
        for compiler in ("g++", CLANG):
            self.compile(compiler, *CXX17, "-fsyntax-only", ROOT / "examples/client.c",
                         *self.folder.glob("robotics-*.c"), *self.kernels)

    def test_kernels_for_gpus(self):
        for target in (NVIDIA, AMD):
            for language in (C, CXX):
                self.compile(CLANG, *target, *language, "-ffreestanding", "-fsyntax-only",
                             *self.kernels)

    def test_a_cxx_module_keeps_its_names_and_needs_no_library(self):
        source = ROOT / "tests/kernels/arithmetic.c"
        ptx = self.compile(CLANG, *NVIDIA, *CXX, "-ffreestanding", "-O2", "-S", "-o-", source)
        self.assertIn(".entry apply_functions(", ptx)
        self.assertNotIn(".extern .func", ptx)
        self.compile("g++", *CXX, "-O2", "-shared", "-fPIC", "-nostdlib", "-Wl,-z,defs",
                     "-Wl,--require-defined=gpuarb_cpu_module", source, "-lgcc", "-lc")


if __name__ == "__main__":
    main()
