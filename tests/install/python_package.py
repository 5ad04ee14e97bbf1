#!/usr/bin/python3
"""Installs the Python package as a wheel, from a git URL and as a .deb, and runs a job."""
import shutil
import tempfile
import unittest
import zipfile
from pathlib import Path

from tests.install.installed import WITHOUT_CHECKOUT, run
from tests.python.rig import Daemon
from tests.python_tests import BUILD, ROOT, main

PIP = ["-m", "pip", "install", "--quiet", "--no-index", "--no-build-isolation"]
PROGRAM = """
import gpuarb, importlib.resources, sys
assert gpuarb.__file__.startswith(sys.argv[1]), gpuarb.__file__
assert importlib.resources.files(gpuarb).joinpath("py.typed").is_file()
with gpuarb.Client(sys.argv[2]) as client:
    queue = client.hosted_queue("job")
    buffer = queue.host_buffer(8)
    queue.submit(gpuarb.Fill(buffer, 3)).wait()
    with client.queue("chat").request(label="first") as request:
        pass
    print(buffer.array().sum(), request.wait().outcome, request.wait().label)
"""


class PythonPackageTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.libraries = self.folder / "lib"
        self.libraries.mkdir()
        shutil.copy(BUILD / "lib/libgpuarb-client.so.0", self.libraries)

    def pip_install(self, source):
        """The environment takes pip, setuptools and NumPy from the system, so it needs no index."""
        run("/usr/bin/python3", "-m", "venv", "--system-site-packages", "--without-pip",
            self.folder / "venv")
        run(self.folder / "venv/bin/python", *PIP, source, cwd=self.folder,
            env={"PATH": "/usr/bin"})
        return self.folder / "venv/bin/python"

    def assert_runs_a_job(self, python, **environment):
        printed = run(*WITHOUT_CHECKOUT, python, "-c", PROGRAM, self.folder,
                      f"{DAEMON.folder.name}/socket", cwd=self.folder,
                      env={"PATH": "/usr/bin:/bin", "LD_LIBRARY_PATH": self.libraries,
                           **environment})
        self.assertEqual(printed, "24 ok first\n")

    def test_the_wheel(self):
        wheel, = BUILD.glob("wheel/gpuarb-*-py3-none-any.whl")
        with zipfile.ZipFile(wheel) as archive:
            self.assertEqual([name for name in archive.namelist() if not name.startswith("gpuarb")],
                             [])
        self.assert_runs_a_job(self.pip_install(wheel))

    def test_a_git_url(self):
        """The repository is made here, because the sources may be uncommitted or not from git."""
        repository = self.folder / "repository"
        shutil.copytree(ROOT, repository, symlinks=True,
                        ignore=shutil.ignore_patterns("build", ".git", "*.egg-info"))
        git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@example.org"]
        for arguments in ["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message=Test"]:
            run(*git, *arguments)
        python = self.pip_install(f"git+file://{repository}")
        shutil.rmtree(repository)
        self.assert_runs_a_job(python)

    def test_the_debian_package(self):
        root = self.folder / "root"
        for name in "python3-gpuarb", "libgpuarb-client0":
            package, = BUILD.glob(f"deb/{name}_*.deb")
            run("dpkg-deb", "--extract", package, root)
        self.libraries, = root.glob("usr/lib/*-linux-gnu")
        self.assert_runs_a_job("/usr/bin/python3",
                               PYTHONPATH=root / "usr/lib/python3/dist-packages")


if __name__ == "__main__":
    with Daemon("cpu") as DAEMON:
        main()
