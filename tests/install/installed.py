#!/usr/bin/env python3
"""Tests `make install` and the Debian packages, as used by somebody who has no checkout."""
import json
import os
import re
import shutil
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

from tests.python_tests import BUILD, ROOT, main

# Runs a command with an empty folder over the checkout, where the system allows that.
WITHOUT_CHECKOUT = ["unshare", "--map-root-user", "--mount", "sh", "-c",
                    'mount -t tmpfs none "$0" && exec "$@"', ROOT]
if subprocess.run([*WITHOUT_CHECKOUT, "true"], stderr=subprocess.DEVNULL).returncode:
    WITHOUT_CHECKOUT = []

CAMERA = """{"type":"header","format":"gpuarb-trace","version":1}
{"type":"queue","name":"camera"}
{"type":"job","queue":"camera","count":3,"steps":[{"kernel_ns":100000}]}
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=200, **options)
    if done.returncode:
        raise AssertionError(f"{command} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


class Installed:
    """Tests for any installed copy. A subclass's install() returns the copy's prefix."""

    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        cls.folder = Path(folder.name)
        cls.socket = cls.folder / "socket"
        cls.environment = {"HOME": folder.name, "GPUARB_SOCKET": cls.socket, "LC_ALL": "C.UTF-8"}
        cls.prefix = cls.install()
        cls.environment["PATH"] = f"{cls.prefix}/bin:/usr/bin:/bin"
        daemon = subprocess.Popen([*WITHOUT_CHECKOUT, "gpuarbd", "--backend", "cpu", "--config",
                                   "/dev/stdin"], stdin=subprocess.PIPE, cwd=cls.folder,
                                  env=cls.environment)
        cls.addClassCleanup(daemon.wait)
        cls.addClassCleanup(daemon.terminate)
        # Each command runs in another user namespace, so loading a CPU module takes a rule.
        daemon.stdin.write(b'{"log_level": "error", "rules": [{"user": "*", "admin": true}]}')
        daemon.stdin.close()
        while daemon.poll() is None and not cls.socket.exists():
            time.sleep(0.01)

    def shell(self, script, *arguments):
        return run(*WITHOUT_CHECKOUT, "bash", "-ec", script, "-", *arguments, cwd=self.folder,
                   env={**self.environment, "prefix": self.prefix})

    def test_builds_a_client_and_runs_its_kernel(self):
        self.shell("""
            cp $prefix/share/doc/gpuarb/examples/*.c .
            cc client.c $(pkg-config --cflags --libs gpuarb-client) -o client
            cc -shared -fPIC $(pkg-config --cflags gpuarb-client) brighten.c -o brighten.so
            LD_LIBRARY_PATH=${LD_LIBRARY_PATH:-$prefix/lib} ./client .
        """)

    def test_builds_the_manuals_cmake_project_for_every_back_end(self):
        self.shell(r"""
            mkdir project && cd project && cp $prefix/share/doc/gpuarb/examples/*.c .
            zcat -f $prefix/share/doc/gpuarb/docs/reference/client-api.md* |
                sed -n '/^```cmake/,/^```$/{/^```/!p}' >CMakeLists.txt
            cmake -B out -DCMAKE_PREFIX_PATH=$prefix && cmake --build out
            out/client out
            grep -q 'entry brighten' out/brighten.ptx
            grep -q brighten.kd out/brighten.gfx942.co
        """)

    def test_runs_a_program_under_its_own_gate(self):
        maps = self.shell("gpuarbctl run --priority -5 -- cat /proc/self/maps")
        self.assertRegex(maps, f"{self.prefix}/lib/.*libgpuarb-gate.so")

    def test_runs_a_scenario_and_reports_its_blocks(self):
        self.shell("gpuarbctl scenario $prefix/share/gpuarb/scenarios/deadlines.json --fit "
                   "--for 10ms -o blocks.jsonl")
        written = json.loads(self.shell("gpuarbctl report blocks.jsonl -o blocks.html --json"))
        self.assertGreater(written["blocks"], 0)

    def test_replays_records_and_reports(self):
        (self.folder / "camera.jsonl").write_text(CAMERA)
        self.shell("gpuarbctl replay camera.jsonl; gpuarbctl record --last 1min -o run.jsonl")
        written = json.loads(self.shell("gpuarbctl report run.jsonl -o run.html --json"))
        self.assertGreaterEqual(written["jobs"], 3)
        self.assertIn('"name": "camera"', (self.folder / "run.html").read_text())

    def test_replays_with_a_daemon_of_its_own(self):
        (self.folder / "camera.jsonl").write_text(CAMERA)
        rows = self.shell("gpuarbctl replay camera.jsonl --private --backend cpu --csv -")
        self.assertEqual(rows.count(",ok,"), 3)

    def test_has_the_example_traces(self):
        summary = self.shell("gpuarbctl replay --simulate $prefix/share/gpuarb/demo.jsonl")
        self.assertIn("camera", summary)


class PackagesTest(Installed, unittest.TestCase):
    @classmethod
    def install(cls):
        root = cls.folder / "root"
        for package in BUILD.glob("deb/*.deb"):
            run("dpkg-deb", "--extract", package, root)
        libraries, = root.glob("usr/lib/*-linux-gnu")
        cls.environment.update(LD_LIBRARY_PATH=libraries, PKG_CONFIG_PATH=libraries / "pkgconfig",
                               PKG_CONFIG_SYSROOT_DIR=root, PKG_CONFIG_ALLOW_SYSTEM_CFLAGS="1",
                               PKG_CONFIG_ALLOW_SYSTEM_LIBS="1")
        return root / "usr"

    def test_lintian_has_no_complaint(self):
        run("lintian", "--fail-on", "error,warning", *BUILD.glob("deb/*.changes"))

    def test_the_version_is_the_programs(self):
        version = run("dpkg-deb", "--field", *BUILD.glob("deb/gpuarb_*.deb"), "Version")
        self.assertEqual(self.shell("gpuarbd --version"), f"gpuarbd {version}")


class PrefixTest(Installed, unittest.TestCase):
    @classmethod
    def install(cls):
        prefix, stage = cls.folder / "opt/gpuarb", cls.folder / "stage"
        run("make", "-C", ROOT, "install", f"PREFIX={prefix}", f"DESTDIR={stage}")
        assert not prefix.exists(), "something was installed outside DESTDIR"
        prefix.parent.mkdir()
        Path(f"{stage}{prefix}").rename(prefix)
        strays = [path for path in stage.rglob("*") if not path.is_dir()]
        assert not strays, f"installed outside PREFIX: {strays}"
        cls.environment["PKG_CONFIG_PATH"] = prefix / "lib/pkgconfig"
        return prefix

    def test_uninstall_removes_what_was_installed_and_nothing_else(self):
        root = self.folder / "root"
        copy = Path(f"{root}{self.prefix}")
        shutil.copytree(self.prefix, copy, symlinks=True)
        kept = {copy / "bin/other", copy / "share/gpuarb/mine.json"}
        for path in kept:
            path.touch()
        run("make", "-C", ROOT, "uninstall", f"PREFIX={self.prefix}",
            f"DESTDIR={os.path.relpath(root, ROOT)}")
        self.assertEqual({path for path in root.rglob("*") if not path.is_dir()}, kept)
        self.assertEqual(list(copy.rglob("gpuarb*")), [copy / "share/gpuarb"])

    def man(self, page):
        text = self.shell('MANWIDTH=2000 man -M $prefix/share/man "$1"', page)
        return " ".join(text.split())

    def commands(self):
        return re.findall(r"^  (\w+)", self.shell("gpuarbctl --help").split("\n\n")[1], re.M)

    def test_help_has_examples_and_all_of_it_is_in_the_man_pages(self):
        pages = {program: self.man(program).replace("`", "").lower()
                 for program in ("gpuarbd", "gpuarbctl")}
        for command in "gpuarbd", *(f"gpuarbctl {name}" for name in self.commands()):
            text = self.shell(f"{command} --help")
            self.assertRegex(text, rf"\nExamples:\n  .*{command}")
            for line in re.findall("^  (.*)", text.replace("`", "").lower(), re.M):
                self.assertTrue(" ".join(line.split()) in pages[command.split()[0]], line)

    def test_every_call_has_a_man_page(self):
        symbols = self.shell("nm -D --defined-only $prefix/lib/libgpuarb-client.so")
        page = self.man("gpuarb_submit")
        for call in re.findall(r" T (\w+)", symbols):
            self.assertTrue((self.prefix / f"share/man/man3/{call}.3").exists(), call)
            self.assertRegex(page.partition("DECLARATIONS")[2], rf"\b{call}\(")

    def test_every_key_of_the_configuration_is_in_its_man_page(self):
        sources = "".join(path.read_text() for path in ROOT.glob("daemon/config/*.c"))
        keys = set(re.findall(r'{ "(\w+)", JSON_', sources))
        self.assertIn("release_threshold", keys)
        self.assertEqual(keys - set(re.findall(r"\w+", self.man("gpuarbd.json"))), set())

    def complete(self, line):
        """Returns bash's completions for the line, or ["files"] if it would complete paths."""
        return self.shell("""
            . $prefix/share/bash-completion/completions/$1
            compopt() { echo files; }
            COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
            _gpuarb "$1" "${!#}" || true
            printf '%s\\n' "${COMPREPLY[@]}"
        """, *line.split(" ")).split()

    def test_completes_commands_options_and_values(self):
        for line, offered in {
            "gpuarbctl ": self.commands(),
            "gpuarbctl --socket x repo": ["report"],
            "gpuarbctl report --p": ["--perfetto"],
            "gpuarbctl report -o ": ["files"],
            "gpuarbctl report --json ": ["files"],
            "gpuarbctl replay --policy f": ["fifo"],
            "gpuarbctl replay --backend = c": ["cuda", "cpu"],
            "gpuarbctl set camera --priority ": [],
            "gpuarbctl status ": [],
            "gpuarbctl run --exclusive gpuarbc": ["gpuarbctl"],
            "gpuarbctl run --priority 5 -- cat --pri": ["files"],
            "gpuarbd --c": ["--config", "--check-config"],
            "gpuarbd --config ": ["files"],
        }.items():
            with self.subTest(line):
                self.assertEqual(self.complete(line), offered)

    def test_completes_the_names_of_queues_as_text(self):
        trace = CAMERA.replace("camera", "$(pwd)").replace('"count":3', '"release_ns":1e11')
        (self.folder / "slow.jsonl").write_text(trace)
        with subprocess.Popen(["gpuarbctl", "replay", "slow.jsonl"], cwd=self.folder,
                              env=self.environment, stderr=subprocess.DEVNULL) as replay:
            try:
                while replay.poll() is None and "$(pwd)" not in self.shell("gpuarbctl status"):
                    time.sleep(0.05)
                self.assertIn(r"\$\(pwd\)", self.complete("gpuarbctl pause "))
            finally:
                replay.kill()


if __name__ == "__main__":
    os.environ.pop("MAKEFLAGS", None)  # make's job server is not inherited
    main()
