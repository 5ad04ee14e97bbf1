#!/usr/bin/env python3
"""The SPANK plugin under a real Slurm, on one node with two GPUs of four shards."""
import os
import re
import stat
import subprocess
import unittest
from pathlib import Path

from tests.clusters import rig
from tests.clusters.class_checks import CLASSES, OUT_OF_MEMORY, ClassChecks
from tests.clusters.rig import PROGRAMS, Program, run, start_service, wait_for, write
from tests.clusters.users import UID, USER, assert_path_is_closed
from tests.manual import pages
from tests.python_tests import BUILD, ROOT

PLUGIN = Path("/usr/local/lib/gpuarb/spank_gpuarb.so")
BUILT = (BUILD / "lib/gpuarb" / PLUGIN.name).exists()
GATE = str(PLUGIN.with_name("libgpuarb-gate.so"))
FACTS = Path("/run/gpuarb-slurm")
SHARD_MIB = 256
RULES = [
    {"engine": "slurm", "qos": "gold", "class": "serving"},
    {"engine": "slurm", "partition": "inter*", "class": "interactive"},
    {"engine": "slurm", "class": "batch"},
    {"user": "*", "class": "batch"},
]
GUIDES_SETTINGS, = (block.text for block in pages.blocks(ROOT / "docs/guides/slurm.md")
                    if block.language == "ini")
SLURM_CONF = f"""
ClusterName=test
SlurmctldHost=node1(127.0.0.1)
SlurmUser=root
StateSaveLocation=/var/spool
SlurmdSpoolDir=/var/spool/slurmd
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageEnforce=qos
MpiDefault=none
MailProg=/bin/true
PropagateResourceLimits=NONE
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
NodeName=DEFAULT CPUs=16
{GUIDES_SETTINGS}
PartitionName=main Nodes=node1 Default=YES
PartitionName=interactive Nodes=node1
"""


def start_accounting():
    """A job has a QOS only on a cluster with a database."""
    database = ["--no-defaults", "--datadir=/run/database", "--innodb-log-file-size=4M"]
    run("mariadb-install-db", *database)
    start_service("mariadb", "mariadbd", *database, "--user=root", "--socket=/run/mariadb.sock",
                  "--bind-address=127.0.0.1", "--skip-grant-tables")
    wait_for(lambda: run("mariadb-admin", "--no-defaults", "--host=127.0.0.1", "ping"))
    write("/etc/slurm/slurmdbd.conf", "DbdHost=node1\nSlurmUser=root\nStorageHost=127.0.0.1\n"
                                      "StorageType=accounting_storage/mysql\n")
    os.chmod("/etc/slurm/slurmdbd.conf", 0o600)
    start_service("slurmdbd", "slurmdbd", "-D")
    wait_for(lambda: "normal" in run("sacctmgr", "show", "qos"))
    for entity in "cluster test", "qos gold", "account lab", \
                  "user nobody account=lab qos=normal,gold":
        run("sacctmgr", "--immediate", "add", *entity.split())


def set_up():
    for program in Path("/usr/sbin").glob("slurm*-wlm"):  # the packages' scripts would link these
        Path(str(program).removesuffix("-wlm")).symlink_to(program)
    for folder in "/run/munge", "/var/lib/munge", "/run/gpus":
        Path(folder).mkdir()
    for index, minor in enumerate([5, 7]):  # /dev/zero and /dev/full stand for the GPUs
        os.mknod(f"/run/gpus/{index}", stat.S_IFCHR | 0o666, os.makedev(1, minor))
    write("/etc/munge/munge.key", os.urandom(64).hex())
    os.chmod("/etc/munge/munge.key", 0o600)
    write("/etc/slurm/slurm.conf", SLURM_CONF)
    write("/etc/slurm/gres.conf", "Name=gpu File=/run/gpus/[0-1] Flags=no_gpu_env\n"
                                  "Name=shard Count=8\n")
    write("/etc/slurm/cgroup.conf", "ConstrainDevices=yes\n")
    write("/etc/slurm/plugstack.conf", f"required {PLUGIN}\n")
    os.chdir("/run")

    start_service("munged", "munged", "--foreground", "--force")
    SlurmTest.daemon = rig.Daemon({"classes": {**CLASSES, "interactive": {"priority": 10}},
                                   "rules": RULES})
    wait_for(lambda: run("munge", "--no-input"))
    start_accounting()
    start_service("slurmctld", "slurmctld", "-D")
    start_service("slurmd", "slurmd", "-D")
    wait_for(lambda: "idle" in run("sinfo"))


def as_user(*command):
    return run(*USER, *command).split()


@unittest.skipUnless(BUILT, "the plugin needs Slurm's headers")
class SlurmTest(ClassChecks, unittest.TestCase):
    def launch(self, class_name, program):
        qos = {"serving": "gold", "batch": "normal"}[class_name]
        return Program(*USER, "srun", f"--qos={qos}", "--gres=shard:1", PROGRAMS / program)

    def submit(self, *command):
        started = Program(*USER, *command)
        self.addCleanup(started.close)
        return started

    def queue_of(self, *command):
        """Runs the test program under the command, and returns its queue."""
        program = Program(*USER, *command, PROGRAMS / "program")
        self.assertEqual(program.ask("plain 100; sync"), 0)
        queue = max(self.daemon.status()["queues"], key=lambda queue: queue["id"])
        program.close()
        return queue

    def test_the_guide(self):
        self.addCleanup(self.daemon.ctl, "reload")
        self.addCleanup(write, rig.CONFIG, rig.CONFIG.read_text())
        write("/etc/sudoers", "nobody ALL=(ALL) NOPASSWD: ALL\n")
        write("/run/launch", f"echo 'plain 100; sync' | {PROGRAMS}/program >/dev/null &&\n"
                             "echo $1 $SLURM_JOB_ID")
        jobs = dict(line.split() for line in rig.follow_guide(
            "slurm", *USER, "env", "USER=nobody", replacements={"python3 ": "sh /run/launch "}
        ).splitlines() if re.fullmatch(r"\w+\.py \d+", line))
        usage = self.daemon.ctl("usage", "--by=tenant,class", "--csv")
        self.assertIn(f"job:{jobs['train.py']}:{UID},batch,", usage)
        self.assertIn(f"job:{jobs['serve.py']}:{UID},serving,", usage)

    def test_a_partition_gives_a_class_and_the_option_lowers_its_priority(self):
        queue = self.queue_of("srun", "--partition=interactive", "--gpu-priority=7")
        self.assertEqual((queue["class"], queue["asked"]["priority"]), ("interactive", 7))

    def test_tenants_and_usage_are_named_by_job_and_user(self):
        queue = self.queue_of("srun", "--gres=shard:1")
        job = queue["name"].removesuffix(".0")
        self.assertEqual(queue["tenant"], f"job:{job}:{UID}")
        self.assertIn(f"job:{job}:{UID}", self.daemon.ctl("usage", "--csv"))
        self.assertIn(f'slurm_job="{job}",slurm_uid="{UID}"', self.daemon.ctl("metrics"))
        wait_for(lambda: not (FACTS / job).exists())

    def test_shards_set_the_weight_and_the_memory_limit_through_a_restart(self):
        job = self.submit("env", "SLURM_SHARDS_ON_NODE=4", "srun", "--partition=interactive",
                          "--gres=shard:2", PROGRAMS / "memory")

        def shares():
            self.assertEqual(job.ask("linear 1; free"), 0)
            return [(tenant["weight"], tenant["quotas"]["device_memory"]["limit"])
                    for tenant in self.daemon.status()["tenants"]
                    if tenant["quotas"].get("device_memory", {}).get("used")]

        self.assertEqual(job.ask(f"gpu 0; linear {SHARD_MIB + 100}"), 0)
        for step in self.daemon.status, lambda: self.daemon.ctl("reload"), self.restart:
            step()
            self.assertEqual(wait_for(shares), [(200, 2 * SHARD_MIB << 20)])
            self.assertEqual(job.ask(f"linear {SHARD_MIB}"), OUT_OF_MEMORY)

    def restart(self):
        self.daemon.stop()
        self.daemon.start()

    def test_every_step_is_gated_and_inherits_the_option(self):
        output = Path("/run/shared/output")
        output.parent.mkdir()
        output.parent.chmod(0o777)
        show = "/usr/bin/printenv LD_PRELOAD GPUARB_CONTRACT"
        job, = as_user("env", "LD_PRELOAD=libz.so.1", "GPUARB_CONTRACT=deadline=20ms", "sbatch",
                       "--parsable", "--gpu-priority=-20", f"--output={output}", "--wrap",
                       f"{show}; srun {show}; srun --export=NONE --gpu-priority=-30 {show}")
        wait_for(lambda: output.exists() and len(output.read_text().split()) >= 6)
        self.assertEqual([set(line.split(",")) for line in output.read_text().split()], [
            {f"libz.so.1:{GATE}"}, {f"name={job}.batch", "priority=-20", "deadline=20ms"},
            {f"libz.so.1:{GATE}"}, {f"name={job}.0", "priority=-20", "deadline=20ms"},
            {GATE}, {f"name={job}.1", "priority=-30"}])

    def test_each_job_of_an_array_has_its_own_facts(self):
        array, = as_user("sbatch", "--parsable", "--array=0-1", "--gres=shard:3",
                         "--output=/dev/null", "--wrap", "sleep 100")
        self.addCleanup(run, "scancel", array)
        wait_for(lambda: sum("\nshards 3\n" in path.read_text()
                             for path in FACTS.glob("[0-9]*")) == 2)

    def test_a_bad_priority_is_refused_at_submission(self):
        for command, value, job in [("srun", "high", "true"), ("salloc", "1001", "true"),
                                    ("sbatch", "1.5", "--wrap=true")]:
            with self.assertRaisesRegex(AssertionError, "gpuarb: --gpu-priority: "):
                as_user(command, f"--gpu-priority={value}", job)

    def test_a_job_gets_no_better_class_from_variables(self):
        queue = self.queue_of("salloc", "--quiet", "srun", "env", "SLURM_JOB_QOS=gold",
                              "SLURM_JOB_PARTITION=interactive", "GPUARB_RUN=",
                              "GPUARB_CONTRACT=class=serving,priority=50")
        self.assertEqual((queue["class"], queue["asked"]["priority"]), ("batch", -10))

    def test_a_priority_above_the_class_ends_the_program_with_the_reason(self):
        done = subprocess.run([*USER, "srun", "--gpu-priority=50", PROGRAMS / "program"], text=True,
                              input="plain 100\n", capture_output=True, timeout=rig.TIMEOUT)
        self.assertEqual(done.returncode, 1)
        self.assertIn('"batch" stops at -10', done.stderr)

    def test_a_job_can_reach_no_class_socket_and_cannot_change_its_facts(self):
        assert_path_is_closed(self, "srun", "--quiet")
        with self.assertRaisesRegex(AssertionError, "Permission denied"):
            as_user("srun", "sh", "-c", f"echo qos gold >{FACTS}/$SLURM_JOB_ID")


if __name__ == "__main__":
    rig.main("slurm", set_up if BUILT else lambda: None)
