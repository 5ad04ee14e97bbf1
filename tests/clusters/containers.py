#!/usr/bin/env python3
"""The recipes of docs/guides/containers.md, under real podman, Docker and Apptainer."""
import os
import shutil
import sys
import unittest
from pathlib import Path

from tests.clusters import rig
from tests.clusters.class_checks import CLASSES, ClassChecks
from tests.clusters.rig import PROGRAMS, Program, run, start_service, wait_for, write
from tests.clusters.users import SERVING_FOLDER, UID, USER, assert_path_is_closed
from tests.manual import pages
from tests.python_tests import ROOT

IMAGE, IMAGE_FOLDER = "localhost/app", Path("/var/lib/image")
GATE = "/usr/local/lib/gpuarb"
OWN_PRELOAD = "/lib/libown.so"
OFFLINE = ["--rm", "--interactive", "--pull=never", "--network=none"]
HOME = "/run/user-home"
USERS_IMAGE = f"{HOME}/image"
AS_USER = [*USER, "env", f"HOME={HOME}", f"XDG_RUNTIME_DIR={HOME}"]
# A user may not mount a new /proc here, because a part of this one is covered.
ROOTLESS_PODMAN = [*AS_USER, "podman", "run", *OFFLINE, "--pid=host"]

# The default limits may be more than this machine lets root have.
PODMAN_CONF = """
[containers]
default_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]
[engine]
cgroup_manager = "cgroupfs"
events_logger = "none"
"""
VENDOR_SPEC = {"cdiVersion": "0.5.0", "kind": "vendor.example/gpu", "devices": [
    {"name": "0",
     "containerEdits": {"deviceNodes": [{"path": "/dev/gpu", "hostPath": "/dev/zero"}]}}]}


def recipe(start, class_name="batch"):
    """Returns the words of the manual's only command that starts so, without its last operand."""
    line, = (block.text.replace("\\\n", "")
             for block in pages.steps(ROOT / "docs/guides/containers.md", "containers")
             if block.text.startswith(f"{start} "))
    line = line.replace("$gate", GATE).replace("serving", class_name).replace("'", "")
    return line.removeprefix("sudo").split(" IMAGE")[0].split()


def make_image():
    """The image has a preloaded library of its own, and a program that is linked to musl."""
    rig.make_root(IMAGE_FOLDER)
    rig.copy_with_libraries(IMAGE_FOLDER, "/usr/bin/cat")
    run("cc", "-shared", "-xc", "/dev/null", "-o", f"{IMAGE_FOLDER}{OWN_PRELOAD}")
    run("musl-gcc", "-xc", "-", "-o", IMAGE_FOLDER / "bin/musl",
        input='int puts(const char *); int main(void) { return puts("musl") < 0; }')
    loader, = Path("/usr/lib").glob("ld-musl-*")
    shutil.copy(loader, IMAGE_FOLDER / "lib")
    write(IMAGE_FOLDER / ".singularity.d/env/90-environment.sh", f"export LD_PRELOAD={OWN_PRELOAD}")
    run("tar", "-cf", "/run/image.tar", "-C", IMAGE_FOLDER, ".")


def set_up():
    global daemon

    os.chdir("/")
    write("/etc/containers/containers.conf", PODMAN_CONF)
    os.environ["STORAGE_DRIVER"] = "vfs"
    start_service("dockerd", "dockerd", "--bridge=none", "--iptables=false", "--ip-forward=false",
                  "--storage-driver=vfs")
    daemon = rig.Daemon({"classes": CLASSES, "rules": [{"user": UID, "class": "batch"}]})
    write("/run/cdi/vendor.json", VENDOR_SPEC)
    run("gpuarbctl", "cdi", "-o", "/run/cdi/gpuarb.json")
    make_image()
    for engine in "podman", "docker":
        wait_for(lambda: run(engine, "import", "--change", f"ENV LD_PRELOAD={OWN_PRELOAD}",
                             "--change", "ENV PATH=/bin", "/run/image.tar", IMAGE))
    Path(HOME).mkdir()
    run("cp", "-a", IMAGE_FOLDER, USERS_IMAGE)
    run("chown", "--recursive", "--no-dereference", f"{UID}:{UID}", HOME)
    os.chmod("/dev/shm", 0o1777)
    # The user may not be able to enter the cache that holds Apptainer.
    run("mount", "--mkdir", "--bind", Path(shutil.which("apptainer")).parent.parent, "/run/conda")
    os.environ["PATH"] = "/usr/local/bin:/usr/sbin:/usr/bin:/run/conda/bin"


def queue_of(*command):
    """Runs the test program under the command, and returns its queue."""
    program = Program(*command, PROGRAMS / "program")
    try:
        assert program.ask("plain 100; sync") == 0
        return max(daemon.status()["queues"], key=lambda queue: queue["id"])
    finally:
        program.close()


class ImageChecks:
    """A TestCase that inherits these tests has a method container(class_name) that gives words."""

    def test_the_images_own_preload_is_kept(self):
        maps = run(*self.container("batch"), "/usr/bin/cat", "/proc/self/maps")
        self.assertIn(OWN_PRELOAD, maps)
        self.assertIn("/libgpuarb-gate.so", maps)

    def test_a_musl_program_starts(self):
        self.assertEqual(run(*self.container("batch"), "musl"), "musl\n")


class EngineChecks(ImageChecks, ClassChecks):
    daemon = property(lambda self: daemon)

    def launch(self, class_name, program):
        return Program(*self.container(class_name), PROGRAMS / program)

    def test_each_container_is_a_tenant(self):
        for container in self.start("batch"), self.start("batch"):
            self.assertEqual(container.ask("plain 100; sync"), 0)
        ids = run(self.engine, "ps", "--quiet").split()
        self.assertEqual(len(ids), 2)
        self.assertCountEqual([queue["tenant"] for queue in daemon.queues("batch")],
                              [f"container:{id}" for id in ids])


class PodmanTest(EngineChecks, unittest.TestCase):
    engine = "podman"

    def container(self, class_name, *options):
        words = recipe("sudo podman run", class_name)
        words[words.index("nvidia.com/gpu=all")] = "vendor.example/gpu=0"
        return [*words, *OFFLINE, *options, IMAGE]

    def test_root_in_a_read_only_container_gets_no_more_than_its_class(self):
        queue = queue_of(*self.container("batch", "--read-only",
                                         "--env=GPUARB_CONTRACT=class=serving,priority=50"))
        self.assertEqual((queue["class"], queue["asked"]["priority"]), ("batch", -10))

    def test_the_spec_can_go_into_a_folder_that_is_missing(self):
        run("gpuarbctl", "cdi", "-o", "/run/missing/gpuarb.json")
        self.assertEqual(Path("/run/missing/gpuarb.json").read_text(), run("gpuarbctl", "cdi"))

    def test_the_vendors_device_is_there_too(self):
        run(*self.container("batch"), "test", "-c", "/dev/gpu")

    def test_a_run_passes_its_terms_and_the_drivers_variables_to_a_container(self):
        limits = ["HSA_CU_MASK=0:0-7", "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE=25"]
        container = ["env", *limits, *recipe("sudo gpuarbctl run"), *OFFLINE, IMAGE]
        container[container.index("--cus"):container.index("--cus") + 2] = ["--cap", "30"]
        self.assertLessEqual(set(limits), set(run(*container, "env").split()))
        self.assertEqual(queue_of(*container)["asked"]["priority"], -10)


class DockerTest(EngineChecks, unittest.TestCase):
    engine = "docker"

    def container(self, class_name):
        return [*(word for word in recipe("sudo docker run", class_name) if word != "--gpus=all"),
                *OFFLINE, IMAGE]


class ApptainerTest(ImageChecks, unittest.TestCase):
    def container(self, class_name, *options):
        words = [word for word in recipe("apptainer exec") if word != "--nv"]
        return [*AS_USER, *words, "--no-home", *options, IMAGE_FOLDER]

    def test_a_container_has_its_users_class_and_its_runs_terms(self):
        container = self.container("batch")
        container[len(AS_USER):len(AS_USER)] = ["gpuarbctl", "run", "--priority=-20", "--"]
        queue = queue_of(*container)
        self.assertEqual((queue["tenant"], queue["class"], queue["asked"]["priority"]),
                         (f"uid:{UID}", "batch", -20))

    def test_a_user_cannot_mount_a_class(self):
        for options in [], ["--fakeroot", "--ignore-fakeroot-command"]:
            with self.assertRaisesRegex(AssertionError, "(?i)permission denied"):
                run(*self.container("batch", *options, "--bind", f"{SERVING_FOLDER}:/mnt"), "true")


class OrdinaryUserTest(unittest.TestCase):
    def test_cannot_reach_a_class_by_its_path(self):
        assert_path_is_closed(self)
        assert_path_is_closed(self, "unshare", "--map-root-user", "--mount")

    def test_cannot_mount_a_class_with_rootless_podman(self):
        for option in "--device=gpuarb.io/class=serving", f"--volume={SERVING_FOLDER}:/run/gpuarb":
            with self.assertRaisesRegex(AssertionError, "(?is)gpuarb-classes.*permission denied"):
                run(*ROOTLESS_PODMAN, option, "--rootfs", USERS_IMAGE, "/bin/true")

    def test_has_its_own_class_under_rootless_podman(self):
        mounts = recipe("podman run")[2:]
        queue = queue_of(*ROOTLESS_PODMAN, *mounts, "--env=GPUARB_CONTRACT=class=serving",
                         "--rootfs", USERS_IMAGE)
        self.assertEqual((queue["tenant"], queue["class"]), (f"uid:{UID}", "batch"))


class GpuCheckTest(unittest.TestCase):
    def test_the_check_for_a_real_gpu_passes_on_the_double(self):
        output = run("env", f"LD_LIBRARY_PATH=/usr/local/lib:{PROGRAMS}", sys.executable, "-B",
                     ROOT / "tests/gpu/containers.py", "/usr/local", "double")
        self.assertIn("1 passed, 0 failed", output)


if __name__ == "__main__":
    rig.main("containers", set_up)
