"""
Runs a pair of PyTorch programs in two containers, through the class sockets:
`containers.py BUILD [double]`. With `double`, the programs use the CUDA double instead.

This needs root and an OCI runtime, but no engine and no image. The runtime is crun or runc, on the
PATH or in BUILD/oci with its libraries. A container has the host's own files, read-only, and the
mounts from `gpuarbctl cdi`. It has no cgroup or device rules of its own, so it sees the GPU.
"""
import importlib.util
import json
import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

from rig import ENVIRONMENT, Failure, Program, main, report_checks

CHECK = "containers-torch-pair"
RUNTIME_OPTIONS = {"crun": "--cgroup-manager=disabled", "runc": "--rootless=true"}
KERNEL_FOLDERS = ["/dev", "/proc", "/sys"]
MIB = 1 << 20


def bind(source, destination, *options):
    return {"type": "bind", "source": str(source), "destination": str(destination),
            "options": list(options)}


def borrow_host(root):
    """
    Fills in a root folder, and returns its mounts. /etc is a copy and /run is new, so that the
    runtime makes the spec's mount points outside the host's own folders.
    """
    mounts = [{"type": "tmpfs", "source": "tmpfs", "destination": "/run/tmp"}]
    root.mkdir(parents=True)
    subprocess.run(["cp", "-a", "/etc", root], stderr=subprocess.DEVNULL)
    (root / "etc/ld.so.preload").unlink(missing_ok=True)
    for entry in sorted({*Path("/").iterdir()} - {Path("/etc"), Path("/run")}):
        if entry.is_symlink():
            (root / entry.name).symlink_to(os.readlink(entry))
        elif entry.is_dir():
            mode = "rw" if str(entry) in KERNEL_FOLDERS else "ro"
            mounts.append(bind(entry, entry, "rbind", mode))
    return mounts + [bind(entry, entry, "rbind", "ro") for entry in Path("/run").glob("nvidia*")]


class Runtime:
    def __init__(self, rig, program):
        self.rig, self.root = rig, rig.folder / "root"
        self.host_mounts = borrow_host(self.root)
        self.environment = {"LD_LIBRARY_PATH": str(program.parent)}
        self.words = [program, "--root", rig.folder / "runtime", RUNTIME_OPTIONS[program.name],
                      "run", "--no-new-keyring"]
        self.spec = json.loads(subprocess.check_output([*rig.control, "cdi"]))
        self.namespaces = {"namespaces": [{"type": "mount"}]}

    def bundle(self, label, class_name, command):
        device, = (device for device in self.spec["devices"] if device["name"] == class_name)
        edits = [self.spec["containerEdits"], device["containerEdits"]]
        variables = {**os.environ, **ENVIRONMENT, "TMPDIR": "/run/tmp",
                     "GPUARB_CONTRACT": f"name={label}", "GPUARB_GATE_STRICT": "1"}
        variables.pop("GPUARB_SOCKET", None)
        folder = self.rig.folder / f"{label}.bundle"
        folder.mkdir(exist_ok=True)
        (folder / "config.json").write_text(json.dumps({
            "ociVersion": "1.0.2",
            "root": {"path": str(self.root), "readonly": True},
            "mounts": self.host_mounts + [
                bind(mount["hostPath"], mount["containerPath"], *mount["options"])
                for edit in edits for mount in edit["mounts"]],
            "process": {
                "args": command, "cwd": "/", "user": {"uid": 0, "gid": 0},
                "env": [f"{name}={value}" for name, value in variables.items()]
                + [variable for edit in edits for variable in edit.get("env", [])],
                "capabilities": dict.fromkeys(["bounding", "effective", "permitted"],
                                              ["CAP_DAC_OVERRIDE"])},
            "linux": {**self.namespaces,
                      "resources": {"devices": [{"allow": True, "access": "rwm"}]}},
        }))
        return [*self.words, "--bundle", folder, f"gpuarb-{os.getpid()}-{label}"]

    def works(self):
        """A machine that is itself a container may forbid pivot_root(), or any mount as root."""
        own_ids = [{"containerID": 0, "hostID": 0, "size": 1}]
        in_user_namespace = {"namespaces": [{"type": "user"}, {"type": "mount"}],
                             "uidMappings": own_ids, "gidMappings": own_ids}
        words = self.words
        for self.namespaces in self.namespaces, in_user_namespace:
            for self.words in words, [*words, "--no-pivot"]:
                done = subprocess.run(self.bundle("trial", "batch", ["true"]), timeout=20,
                                      stdin=subprocess.DEVNULL, capture_output=True, text=True,
                                      env={**os.environ, **self.environment})
                if done.returncode == 0:
                    return True
                print(f"     the runtime cannot start a container: {done.stderr.strip()}")
        return False

    def start(self, class_name, *arguments):
        command = [sys.executable, os.path.abspath(self.rig.cases_script), *arguments]
        return Program(self.rig, class_name, self.bundle(class_name, class_name, command),
                       self.environment)


def judge_class(rig, program, terms):
    size = int(program.says(r"size (\d+)\n"))
    queue = program.until(lambda: rig.queue(program.label))
    found = queue["class"], queue["asked"]["priority"], size
    if found != (program.label, terms["priority"], terms["memory"]):
        raise program.failure(f"has this class, priority and memory: {found}")
    if queue["tenant"].startswith("uid:"):
        raise program.failure(f"is in a user's tenant, {queue['tenant']}")
    return f"{program.label}: {queue['tenant']}, priority {terms['priority']}, {size // MIB} MiB"


def judge_pair(rig, runtime, classes, framework):
    serving = runtime.start("serving", framework, "0.02")
    batch = runtime.start("batch", framework, "0")
    lines = [judge_class(rig, program, classes[program.label]) for program in (serving, batch)]
    batch.until(lambda: (rig.queue("batch") or {}).get("held_by") == "serving")
    for program in serving, batch:
        if program.finish() != 0:
            raise program.failure(f"ended with status {program.process.returncode}")
    return [*lines, "serving held batch"]


def find_runtime(build):
    path = f"{build}/oci:{os.environ['PATH']}"
    found = shutil.which("crun", path=path) or shutil.which("runc", path=path)
    return found and Path(found).absolute()


def prepare_checks(rig, framework):
    program = find_runtime(Path(rig.control[0]).parent.parent)
    if os.geteuid() or not program or rig.backend == "cpu":
        return {}
    if framework == "torch" and not importlib.util.find_spec("torch"):
        return {}
    unit = 128 * MIB if framework == "double" else 2048 * MIB
    classes = {"serving": {"priority": 50, "overlap": False, "memory": 2 * unit},
               "batch": {"priority": -10, "memory": 3 * unit}}
    (rig.folder / "config").write_text(json.dumps({"classes": classes}))
    if subprocess.run([*rig.control, "reload"], stdout=subprocess.DEVNULL).returncode:
        raise Failure("gpuarbd refused the classes")
    runtime = Runtime(rig, program)
    return {CHECK: partial(judge_pair, rig, runtime, classes, framework)} if runtime.works() else {}


def run_checks(rig, totals):
    report_checks([CHECK], prepare_checks(rig, "double" if sys.argv[2:] else "torch"), totals)


if __name__ == "__main__":
    sys.exit(main("containers", "container_cases.py", run_checks))
