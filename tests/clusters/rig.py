"""
What the tests against real engines share. A test program ends by calling main(), which runs it
again in private namespaces. There the engines and gpuarb appear to be installed, on a machine
called node1, and whatever the test writes to /etc, /usr, /run or /var's state is lost at the end.
"""
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
import unittest
from pathlib import Path

from tests import python_tests
from tests.manual import pages
from tests.python_tests import BUILD, ROOT

ISOLATE = ROOT / "tests/clusters/isolate"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gpuarb/engines"
STATE_FOLDERS = ["/var/lib", "/var/log", "/var/tmp", "/var/cache", "/var/spool", "/dev/shm"]
ADDRESS = "192.0.2.1"  # on the loopback interface; Slurm and the kubelet refuse 127.0.0.1
CONFIG = Path("/etc/gpuarb/gpuarbd.json")
PROGRAMS = Path("/usr/local/lib/gpuarb-test")  # the CUDA double, and `program` and `memory`
TIMEOUT = 120


def run(*command, **options):
    """Returns the output of a command that must succeed."""
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=TIMEOUT,
                          **options)
    if done.returncode:
        raise AssertionError(f"{command} ended with {done.returncode}: {done.stdout}{done.stderr}")
    return done.stdout


def wait_for(condition):
    """Returns the first true result of a function. A failed run() counts as false."""
    end, problem = time.monotonic() + TIMEOUT, None
    while time.monotonic() < end:
        try:
            if result := condition():
                return result
        except AssertionError as error:
            problem = error
        time.sleep(0.2)
    raise AssertionError(f"the condition did not come true in {TIMEOUT} s") from problem


def log_folder():
    return Path(os.environ["GPUARB_TEST_LOGS"])


def start_service(name, *command, **options):
    """Starts a program whose output goes to build/tests/clusters/ENGINE/NAME.log."""
    with open(log_folder() / f"{name}.log", "a") as log:
        return subprocess.Popen(list(map(str, command)), stdin=subprocess.DEVNULL, stdout=log,
                                stderr=log, **options)


def write(path, content):
    """Writes a string as it is, and anything else as JSON."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(content if isinstance(content, str) else json.dumps(content))


class Daemon:
    """gpuarbd on the CUDA double, at the system's socket. `enter` is a prefix for its commands."""

    def __init__(self, config, name="gpuarbd", enter=()):
        self.name, self.enter = name, enter
        write(CONFIG, {"backend": "cuda", **config})
        self.start()

    def start(self):
        run(*self.enter, "mkdir", "-p", "/run/gpuarb")
        self.process = start_service(self.name, *self.enter, "env", f"LD_LIBRARY_PATH={PROGRAMS}",
                                     "gpuarbd", "--config", CONFIG)
        wait_for(self.status)

    def stop(self):
        run(*self.enter, "sh", "-c", "kill $(pgrep --oldest --exact gpuarbd)")
        self.process.wait(TIMEOUT)

    def ctl(self, *arguments):
        return run(*self.enter, "gpuarbctl", *arguments)

    def status(self):
        return json.loads(self.ctl("status", "--json"))

    def queues(self, class_name):
        return [queue for queue in self.status()["queues"] if queue["class"] == class_name]


class Program:
    """A command that runs tests/gate/program.c or memory_program.c, and passes its input on."""

    def __init__(self, *command, **options):
        self.process = subprocess.Popen(list(map(str, command)), stdin=subprocess.PIPE,
                                        stdout=subprocess.PIPE, text=True, **options)

    def send(self, commands):
        print(commands, file=self.process.stdin, flush=True)

    def result(self):
        """Returns the CUresult of the last commands."""
        for line in self.process.stdout:
            if line.startswith("= "):
                return int(line.split()[1])
        raise AssertionError(f"{self.process.args} ended with {self.process.wait()}")

    def ask(self, commands):
        self.send(commands)
        return self.result()

    def close(self):
        self.process.communicate(timeout=TIMEOUT)


def follow_guide(engine, *prefix, replacements):
    """Runs the commands of an engine's guide, with the placeholders replaced, and waits for all."""
    folder = Path("/run/guide")
    shutil.copytree(ROOT / "configs", folder / "configs")
    shutil.copy(pages.FOLLOW, folder)
    folder.chmod(0o777)
    script = pages.script(ROOT / f"docs/guides/{engine}.md", engine)
    for placeholder, value in replacements.items():
        assert placeholder in script, f"the guide no longer has {placeholder}"
        script = script.replace(placeholder, value)
    write(folder / f"{engine}.md", f"{script}wait\n")
    return run(*prefix, "./follow", f"{engine}.md", cwd=folder)


def copy_with_libraries(root, *programs):
    """Copies programs, and the libraries that they load, to the same paths under `root`."""
    for path in {*map(str, programs), *re.findall(r"(/\S+) \(0x", run("ldd", *programs))}:
        copy = Path(f"{root}/{os.path.normpath(path)}")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copy)


def make_root(root):
    """Makes a container's root folder, with busybox, glibc and PROGRAMS, but without the gate."""
    for folder in "bin", "etc", "tmp":
        Path(root, folder).mkdir(parents=True)
    shutil.copy("/bin/busybox", Path(root, "bin"))
    for applet in set(run("/bin/busybox", "--list").split()) - {"busybox"}:
        Path(root, "bin", applet).symlink_to("busybox")
    copy_with_libraries(root, PROGRAMS / "program", PROGRAMS / "memory",
                        *(f"/lib/{run('cc', '-print-multiarch').strip()}/{name}"
                          for name in ("libdl.so.2", "libpthread.so.0")))


def mount_tmpfs(folder):
    run("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", folder)


def install_gpuarb():
    for folder in "bin", "lib":
        run("cp", "-a", "--remove-destination", BUILD / folder, "/usr/local")
    PROGRAMS.mkdir()
    for name in "program", "memory", "libcuda.so.1", "libnvidiactl.so.1":
        shutil.copy(BUILD / "tests/gate" / name, PROGRAMS)
    shutil.copy(BUILD / "lib/libgpuarb-client.so.0", PROGRAMS)


def prepare_machine(engines):
    mount_tmpfs("/run")
    for folder in "usr", "etc":
        upper, work = Path(f"/run/overlay/{folder}"), Path(f"/run/overlay/{folder}.work")
        upper.mkdir(parents=True)
        work.mkdir()
        run("mount", "-t", "overlay", "overlay", f"/{folder}", "-o",
            f"lowerdir={engines}/root/{folder}:/{folder},upperdir={upper},workdir={work}")
    for folder in STATE_FOLDERS:
        mount_tmpfs(folder)
    logs = BUILD / "tests/clusters" / engines.name
    shutil.rmtree(logs, ignore_errors=True)
    logs.mkdir(parents=True)
    Path("/run/home").mkdir()
    os.environ.clear()
    os.environ.update(HOME="/run/home", GPUARB_TEST_LOGS=str(logs),
                      PATH=f"/usr/local/bin:/usr/sbin:/usr/bin:{engines}/conda/bin")
    socket.sethostname("node1")
    write("/etc/hosts", "127.0.0.1 localhost node1 node2\n")
    write("/etc/resolv.conf", "")
    run("ip", "link", "set", "lo", "up")
    run("ip", "address", "add", ADDRESS, "dev", "lo")
    install_gpuarb()


def obstacle(engines):
    """Says why the tests cannot run on this machine, if they cannot."""
    if not (engines / "unpacked").exists():
        return "the engines are missing; ./dev test-clusters fetches them"
    if subprocess.run(["unshare", "--mount", "--net", "true"], capture_output=True).returncode:
        return "the engines need root, with the right to make namespaces"
    if not os.access("/sys/fs/cgroup/memory", os.W_OK):
        return "the engines can be isolated only under cgroup v1"
    return None


def main(engine, set_up):
    """Calls set_up() on the private machine, and then runs the program's tests."""
    engines = CACHE / engine
    if os.getppid() == 1 and sys.argv[1:] == ["--isolated"]:
        selection = os.environ.get("GPUARB_TEST_FILTER", "*")
        prepare_machine(engines)
        os.environ["GPUARB_TEST_FILTER"] = selection
        set_up()
    elif reason := obstacle(engines):
        print(f"skipped: {reason}")
        for value in vars(sys.modules["__main__"]).values():
            if isinstance(value, type) and issubclass(value, unittest.TestCase):
                unittest.skip(reason)(value)
    else:
        os.execv(ISOLATE, [ISOLATE, "--net", sys.executable, sys.argv[0], "--isolated"])
    python_tests.main()
