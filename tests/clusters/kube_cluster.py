"""A Kubernetes cluster on the private machine, with real kubelets that run real containers."""
import hashlib
import json
import secrets
import shutil
import tarfile
from pathlib import Path

from tests.clusters import rig
from tests.clusters.rig import run, start_service, wait_for, write

SHARED = Path("/etc/kubernetes")  # nodes have their own /run and /var, but share /etc
KUBECONFIG = SHARED / "kubeconfig"
KUBECTL = ["kubectl", "--kubeconfig", KUBECONFIG]
APP_IMAGE = "localhost/app:1"  # also the image of each pod's sandbox

# The kubelet insists on these settings of the whole kernel, so a node shows it copies.
KERNEL_SETTINGS = {
    "vm/overcommit_memory": 1, "vm/panic_on_oom": 0, "kernel/panic": 10, "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1000000, "kernel/keys/root_maxbytes": 25000000,
}
JOIN_CGROUPS = 'for file in /sys/fs/cgroup/*/cgroup.procs; do echo $$ >$file; done; exec "$@"'


def kubectl(*arguments, **options):
    return run(*KUBECTL, *arguments, **options)


def get(*arguments):
    return json.loads(kubectl("get", *arguments, "--output=json"))


def create(kind, name, namespace=None, labels=None, dry_run="none", **members):
    metadata = {"name": name, "namespace": namespace, "labels": labels}
    kubectl("create", "--validate=false", "--filename=-", f"--dry-run={dry_run}",
            input=json.dumps({"apiVersion": "v1", "kind": kind, "metadata": metadata, **members}))


def make_image(tag, root, *environment):
    """Packs a root folder as `docker save` would, and returns the archive's path."""
    folder = Path(f"{root}.image")
    folder.mkdir()
    layer = Path(shutil.make_archive(folder / "layer", "tar", root))
    digest = hashlib.sha256(layer.read_bytes()).hexdigest()
    write(folder / "config.json", {
        "os": "linux", "architecture": run("dpkg", "--print-architecture").strip(),
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digest}"]},
        "config": {"Cmd": ["sleep", "9999"], "Env": ["PATH=/usr/local/bin:/bin", *environment]},
    })
    write(folder / "manifest.json",
          [{"Config": "config.json", "RepoTags": [tag], "Layers": [layer.name]}])
    with tarfile.open(f"{root}.tar", "w") as archive:
        for file in folder.iterdir():
            archive.add(file, file.name)
    return Path(archive.name)


def start_api_server():
    key, certificate, token = SHARED / "key", SHARED / "certificate", secrets.token_hex()
    write(SHARED / "tokens", f"{token},admin,1,system:masters\n")
    run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
        "-keyout", key, "-out", certificate, "-subj", "/CN=test",
        "-addext", "subjectAltName=IP:127.0.0.1")
    write(KUBECONFIG, {
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
        "clusters": [{"name": "test", "cluster": {"server": "https://127.0.0.1:6443",
                                                  "certificate-authority": str(certificate)}}],
        "users": [{"name": "admin", "user": {"token": token}}],
    })
    start_service("etcd", "etcd", "--data-dir=/run/etcd")
    start_service(
        "apiserver", "kube-apiserver", "--etcd-servers=http://127.0.0.1:2379",
        "--bind-address=127.0.0.1", f"--advertise-address={rig.ADDRESS}",
        f"--tls-cert-file={certificate}", f"--tls-private-key-file={key}",
        f"--token-auth-file={SHARED}/tokens", "--authorization-mode=RBAC", "--allow-privileged",
        f"--service-account-key-file={certificate}", f"--service-account-signing-key-file={key}",
        "--service-account-issuer=test", "--service-cluster-ip-range=203.0.113.0/24",
        "--kubelet-preferred-address-types=Hostname", "--disable-admission-plugins=ServiceAccount")


def start_controllers():
    wait_for(lambda: kubectl("get", "--raw=/readyz"))
    common = f"--kubeconfig={KUBECONFIG}", "--leader-elect=false", "--secure-port=0"
    start_service("scheduler", "kube-scheduler", *common)
    start_service("controllers", "kube-controller-manager", *common,
                  "--controllers=daemonset,nodelifecycle,resourcequota")


class Node:
    """Has its own processes, cgroups, /run and /var. `enter` is a prefix for commands on it."""

    def __init__(self, number, images):
        self.number, self.name = number, f"node{number}"
        sleep = f"sleep {number}d"
        start_service(self.name, rig.ISOLATE, *sleep.split())
        pid = wait_for(lambda: run("pgrep", "--full", "--exact", sleep)).strip()
        self.enter = ["nsenter", "--all", f"--target={pid}", "sh", "-c", JOIN_CGROUPS, "sh"]
        self.shell(f"hostname {self.name}", *(
            f"mount -t tmpfs -o mode=755 tmpfs {folder}" for folder in ["/run", *rig.STATE_FOLDERS]
        ), *(
            f"file=$(mktemp -p /run); echo {value} >$file; mount --bind $file /proc/sys/{name}"
            for name, value in KERNEL_SETTINGS.items()
        ))
        self.start_containerd()
        for image in images:
            wait_for(lambda: self.run("ctr", "--namespace=k8s.io", "image", "import", image))

    def run(self, *command):
        return run(*self.enter, *command)

    def shell(self, *lines):
        return self.run("sh", "-ec", "\n".join(lines))

    def start(self, name, *command):
        return start_service(f"{self.name}-{name}", *self.enter, *command)

    def kill(self, program, signal="TERM"):
        self.run("pkill", f"-{signal}", "--full", f"^{program} ")

    def start_containerd(self):
        folder = SHARED / self.name
        write(folder / "cni/pods.conflist", {"cniVersion": "1.0.0", "name": "pods", "plugins": [
            {"type": "ptp",
             "ipam": {"type": "host-local", "subnet": f"198.51.100.{64 * self.number}/26"}}]})
        write(folder / "containerd.toml", f"""
            version = 2
            [plugins."io.containerd.grpc.v1.cri"]
            sandbox_image = "{APP_IMAGE}"
            restrict_oom_score_adj = true
            disable_apparmor = true
            cni = {{ bin_dir = "/usr/lib/cni", conf_dir = "{folder}/cni" }}
            [plugins."io.containerd.internal.v1.opt"]
            path = "/run/containerd-opt"
        """)
        self.start("containerd", "containerd", "--config", folder / "containerd.toml")

    def start_kubelet(self):
        config = SHARED / self.name / "kubelet.json"
        write(config, {
            "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
            "address": "127.0.0.1", "port": 10260 + self.number, "healthzPort": 0,
            "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
            "authorization": {"mode": "AlwaysAllow"},
            "protectKernelDefaults": True, "makeIPTablesUtilChains": False,
            "oomScoreAdj": 0, "maxOpenFiles": 0, "failSwapOn": False, "failCgroupV1": False,
            "localStorageCapacityIsolation": False, "evictionHard": {"memory.available": "1Mi"},
            "nodeStatusUpdateFrequency": "1s",
        })
        self.kubelet = self.start("kubelet", "kubelet", f"--config={config}",
                                  f"--kubeconfig={KUBECONFIG}", f"--node-ip={rig.ADDRESS}")

    def allocatable(self):
        return get("node", self.name)["status"]["allocatable"]
