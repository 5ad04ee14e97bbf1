#!/usr/bin/python3
"""
The device plugin and the Helm chart, in a cluster of two nodes with two GPUs each. node1 runs the
chart's DaemonSet. node2 runs the daemon and the plugin itself, as it would from the packages.
"""
import itertools
import json
import re
import shutil
import unittest
from concurrent.futures import ThreadPoolExecutor

from tests.clusters import kube_cluster, rig
from tests.clusters.class_checks import CLASSES, ClassChecks
from tests.clusters.kube_cluster import APP_IMAGE, KUBECTL, SHARED, Node, create, get, kubectl
from tests.clusters.rig import PROGRAMS, run, wait_for, write
from tests.python_tests import ROOT

GPUARB_IMAGE = "localhost/gpuarb:1"
CHART = ROOT / "configs/kubernetes/chart"
GATE = "/usr/local/lib/gpuarb"
RESTRICTED = {"runAsUser": 1000, "runAsNonRoot": True, "allowPrivilegeEscalation": False,
              "readOnlyRootFilesystem": True, "capabilities": {"drop": ["ALL"]},
              "seccompProfile": {"type": "RuntimeDefault"}}
SLOTS = {"gpuarb.io/serving": "2", "gpuarb.io/batch": "4"}


def make_images():
    app, gpuarb = SHARED / "app", SHARED / "gpuarb"
    rig.make_root(app)
    shutil.copy(PROGRAMS / "libnvidiactl.so.1", app / "lib/own.so")
    rig.make_root(gpuarb)
    rig.copy_with_libraries(gpuarb, *(f"/usr/local/bin/{name}" for name in
                                      ("gpuarbd", "gpuarbctl", "gpuarb-device-plugin")))
    shutil.copytree(GATE, gpuarb / "opt/gpuarb-gate")
    return [kube_cluster.make_image(APP_IMAGE, app),
            kube_cluster.make_image(GPUARB_IMAGE, gpuarb, f"LD_LIBRARY_PATH={PROGRAMS}")]


def install_chart(classes, **values):
    write("/run/values.json", {"image": GPUARB_IMAGE,
                               "config": {"backend": "cuda", "classes": classes}, **values})
    run("helm", "upgrade", "--install", "gpuarb", CHART, "--namespace=kube-system",
        "--values=/run/values.json", f"--kubeconfig={kube_cluster.KUBECONFIG}")


def chart_ctl(*arguments):
    return kubectl("exec", "--namespace=kube-system", "daemonset/gpuarb", "--", "gpuarbctl",
                   *arguments)


def start_plugin(node):
    node.start("plugin", "gpuarb-device-plugin", f"--gate={GATE}", "--interval=200ms")


def wait_for_slots(node, slots):
    wait_for(lambda: slots.items() <= node.allocatable().items())


class Pod:
    def __init__(self, name, limits, node=None, namespace="prod", dry_run="none", **container):
        self.name, self.address = name, (f"--namespace={namespace}", f"pod/{name}")
        create("Pod", name, namespace, dry_run=dry_run, spec={
            "nodeSelector": {"kubernetes.io/hostname": node.name} if node else {},
            "containers": [{"name": "main", "image": APP_IMAGE, "securityContext": RESTRICTED,
                            "resources": {"limits": limits}, **container}],
        })

    def describe(self):
        return get(*self.address)

    def wait(self):
        pod = wait_for(lambda: (now := self.describe())["status"]["phase"] != "Pending" and now)
        assert pod["status"]["phase"] == "Running", pod["status"]
        self.node_name = pod["spec"]["nodeName"]
        return self

    def exec_command(self, *command):
        return [*KUBECTL, "exec", "--stdin", *self.address, "--", *command]


def start_cluster():
    kube_cluster.start_api_server()
    images = make_images()
    with ThreadPoolExecutor() as pool:
        nodes = list(pool.map(lambda number: Node(number, images), (1, 2)))
    kube_cluster.start_controllers()
    for node in nodes:
        node.start_kubelet()
    return nodes


def set_up():
    """A pod takes seconds to start, so the tests share these."""
    Cluster.node1, Cluster.node2 = nodes = start_cluster()
    install_chart(CLASSES)
    wait_for(lambda: kubectl("label", "node", "node1", "gpuarb.io/node=true"))
    for name in "prod", "lab":
        create("Namespace", name, labels={"pod-security.kubernetes.io/enforce": "restricted"})
    create("ResourceQuota", "gpus", "lab", spec={"hard": {"requests.gpuarb.io/serving": 0}})
    Cluster.daemon = rig.Daemon({"classes": CLASSES}, "node2-gpuarbd", Cluster.node2.enter)
    wait_for(Cluster.node2.allocatable)
    start_plugin(Cluster.node2)
    for node in nodes:
        wait_for_slots(node, SLOTS)

    Cluster.servers = [Pod(f"server{number}", {"gpuarb.io/serving": 1}) for number in range(4)]
    Cluster.trainer = Pod("trainer-with-a-long-name." * 4 + "1", {"gpuarb.io/batch": 1},
                          Cluster.node2, env=[{"name": "LD_PRELOAD", "value": "/lib/own.so"}])
    for pod in *Cluster.servers, Cluster.trainer:
        pod.wait()


class Cluster(unittest.TestCase):
    def server_on(self, node):
        return next(pod for pod in self.servers if pod.node_name == node.name)

    def gated_program(self, pod, *environment):
        program = rig.Program(*pod.exec_command("env", *environment, PROGRAMS / "program"))
        self.addCleanup(program.close)
        self.assertEqual(program.ask("plain 100; sync"), 0)
        return program

    def assert_managed(self, program, pod, ctl):
        """Waits until the daemon counts a new launch of the program, under its pod's names."""
        def launches():
            self.assertEqual(program.ask("plain 100; sync"), 0)
            return sum(map(int, re.findall(
                rf'^gpuarb_queue_launches_total.*namespace="prod",pod="{pod.name}".* (\d+)$',
                ctl("metrics"), re.M)))

        before = wait_for(launches)
        wait_for(lambda: launches() > before)


class Classes(ClassChecks, Cluster):
    def launch(self, class_name, program):
        pod = self.trainer if class_name == "batch" else self.server_on(self.node2)
        return rig.Program(*pod.exec_command(PROGRAMS / program))

    def test_a_pod_keeps_its_preload_and_cannot_choose_its_class(self):
        self.gated_program(self.trainer, "GPUARB_CONTRACT=name=greedy,class=serving,priority=99")
        queue, = (each for each in self.daemon.queues("batch") if each["name"] == "greedy")
        self.assertEqual(queue["asked"]["priority"], CLASSES["batch"]["priority"])
        self.assertIn("/lib/own.so", self.node2.run("cat", f"/proc/{queue['pid']}/maps"))

    def test_status_and_every_metric_of_a_pod_name_it(self):
        self.gated_program(self.trainer)
        wait_for(lambda: f" prod/{self.trainer.name} " in self.daemon.ctl("status"))
        self.assertEqual(self.start("batch", "memory").ask("gpu 0; linear 1"), 0)
        samples = re.findall('.*tenant="pod:.*', self.daemon.ctl("metrics"))
        self.assertEqual([line for line in samples if 'namespace="prod",pod="' not in line], [])
        for subject in "tenant", "queue", "gate":
            self.assertRegex("\n".join(samples), f'gpuarb_{subject}_.*pod="{self.trainer.name}"')


class Chart(unittest.TestCase):
    def test_values_that_would_give_no_pod_a_slot_are_refused(self):
        for classes, values, message in (
                (CLASSES, {"image": ""}, "set image"),
                (CLASSES, {"runtimeClassName": "absent"}, 'no RuntimeClass "absent"'),
                ({"batch": {"priority": -10}}, {}, "no class in config.classes has slots"),
                ([{"name": "batch", "slots": 1}], {}, "config.classes")):
            with self.assertRaisesRegex(AssertionError, message):
                install_chart(classes, **values)


class Placement(Cluster):
    def test_a_quota_decides_who_may_use_a_class(self):
        wait_for(lambda: get("--namespace=lab", "quota/gpus")["status"])
        Pod("allowed", {"gpuarb.io/batch": 1}, namespace="lab", dry_run="server")
        with self.assertRaisesRegex(AssertionError, "exceeded quota"):
            Pod("refused", {"gpuarb.io/serving": 1}, namespace="lab")

    def test_a_container_gets_one_slot_of_one_class(self):
        for limits in {"gpuarb.io/batch": 2}, {"gpuarb.io/batch": 1, "gpuarb.io/serving": 1}:
            with self.assertRaisesRegex(AssertionError, "one slot of one gpuarb.io class"):
                Pod("refused", limits)
        for limits in {}, {"cpu": 2, "gpuarb.io/batch": 1, "gpuarb.io/serving": 0}:
            Pod("allowed", limits, dry_run="server")

    def test_slots_spread_over_nodes_and_gpus_until_none_is_left(self):
        show_gpu = "sh", "-c", "echo $NVIDIA_VISIBLE_DEVICES"
        places = {(pod.node_name, run(*pod.exec_command(*show_gpu), input="").strip())
                  for pod in self.servers}
        gpus = [device["uuid"] for device in self.daemon.status()["devices"]]
        self.assertEqual(places, set(itertools.product(["node1", "node2"], gpus)))
        extra = Pod("extra", {"gpuarb.io/serving": 1})
        wait_for(lambda: "2 Insufficient gpuarb.io/serving" in json.dumps(extra.describe()))


class Restarts(Cluster):
    def test_pods_outlive_the_plugin_and_the_kubelet_and_new_pods_start(self):
        node, pod = self.node2, self.trainer
        program = self.gated_program(pod)
        node.kill("gpuarb-device-plugin", "KILL")
        wait_for_slots(node, dict.fromkeys(SLOTS, "0"))
        self.assert_managed(program, pod, self.daemon.ctl)
        start_plugin(node)
        wait_for_slots(node, SLOTS)

        # The program's input goes through the kubelet, so the program ends with the kubelet.
        log = rig.log_folder() / "node2-plugin.log"
        registrations = log.read_text().count("registered")
        node.kill("kubelet")
        node.kubelet.wait()
        node.start_kubelet()
        wait_for(lambda: log.read_text().count("registered") >= registrations + len(SLOTS))
        wait_for_slots(node, SLOTS)
        for each in Pod("later", {"gpuarb.io/batch": 1}, node).wait(), pod:
            self.assert_managed(self.gated_program(each), each, self.daemon.ctl)
        self.assertEqual(pod.describe()["status"]["containerStatuses"][0]["restartCount"], 0)

    def test_slots_follow_the_daemon_and_its_configuration(self):
        def reload(**classes):
            write(rig.CONFIG, {"backend": "cuda", "classes": {**CLASSES, **classes}})
            self.daemon.ctl("reload")

        with self.assertRaisesRegex(AssertionError, "slots need 1.38 GiB of memory"):
            reload(large={"memory": "512MiB", "slots": 2})
        reload(many={"slots": 1000})
        wait_for_slots(self.node2, {**SLOTS, "gpuarb.io/many": "2k"})
        reload()
        wait_for_slots(self.node2, {**SLOTS, "gpuarb.io/many": "0"})
        self.daemon.stop()
        wait_for_slots(self.node2, dict.fromkeys(SLOTS, "0"))
        self.daemon.start()
        wait_for_slots(self.node2, SLOTS)

    def test_pods_outlive_an_upgrade_of_the_chart(self):
        pod = self.server_on(self.node1)
        program = self.gated_program(pod)
        self.assert_managed(program, pod, chart_ctl)
        install_chart({**CLASSES, "extra": {"slots": 1}})
        wait_for_slots(self.node1, {**SLOTS, "gpuarb.io/extra": "2"})
        self.assert_managed(program, pod, chart_ctl)
        wait_for(lambda: "gpuarb_daemon_info" in self.node1.run(
            "cat", "/var/lib/prometheus/node-exporter/gpuarb.prom"))


class TheGuide(Cluster):
    """Runs last, by its name, because the guide replaces the chart's classes."""

    def test_the_guide(self):
        create("RuntimeClass", "nvidia", apiVersion="node.k8s.io/v1", handler="runc")
        shutil.copytree(CHART, "/usr/share/gpuarb-kubernetes/chart", dirs_exist_ok=True)
        output = rig.follow_guide(
            "kubernetes", "env", f"KUBECONFIG={kube_cluster.KUBECONFIG}", replacements={
                "REGISTRY/gpuarb:0.2.0": GPUARB_IMAGE, "IMAGE": APP_IMAGE, "GiB": "MiB"})
        self.assertIn("gpuarb.io/serving: 1", output)  # from the chart's notes
        self.assertRegex(output, r"serving +\d+ +2 +50 +- +20.0 MiB")
        wait_for_slots(self.node1, {"gpuarb.io/serving": "4", "gpuarb.io/batch": "6"})
        self.assertEqual(get("pod/server")["status"]["phase"], "Running")
        self.assertEqual(get("--namespace=lab", "quota/slots")["spec"]["hard"],
                         {"requests.gpuarb.io/serving": "0", "requests.gpuarb.io/batch": "4"})
        self.assertEqual(get("--namespace=kube-system", "daemonsets")["items"], [])
        get("validatingadmissionpolicy/gpuarb-one-slot")


if __name__ == "__main__":
    rig.main("kubernetes", set_up)
