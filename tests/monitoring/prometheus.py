#!/usr/bin/python3
"""The alert rules and the dashboard, against a real Prometheus that scrapes a real daemon."""
import contextlib
import http.server
import json
import math
import re
import shutil
import subprocess
import tempfile
import threading
import time
import unittest
import urllib.parse
import urllib.request
from pathlib import Path

from tests.python_tests import BUILD, ROOT, main

CTL = BUILD / "bin/gpuarbctl"
SHIPPED = ROOT / "configs/monitoring"
TIMEOUT = 120
TRACE = [
    {"type": "header", "format": "gpuarb-trace", "version": 1},
    {"type": "queue", "name": 'a"} \\ 相'},
    {"type": "job", "queue": 'a"} \\ 相', "release_ns": 0, "count": 10 * TIMEOUT,
     "every_ns": 100_000_000, "steps": [{"kernel_ns": 100_000}]},
]
VARIABLES = {"$instance": ".*", "$tenant": ".*", "$__rate_interval": "1m"}


def start(stack, *command):
    process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.DEVNULL,
                                                   stderr=subprocess.PIPE, text=True))
    stack.callback(process.terminate)
    return process


def await_line(process, pattern):
    return next(found for line in process.stderr if (found := re.search(pattern, line)))


def serve_metrics(stack, socket):
    """Stands in for node_exporter, and returns its port."""
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            text = subprocess.check_output([CTL, "metrics", "--socket", socket])
            with contextlib.suppress(ConnectionError):
                self.send_response(200)
                self.end_headers()
                self.wfile.write(text)

        def log_message(self, *_):
            pass

    server = stack.enter_context(http.server.HTTPServer(("127.0.0.1", 0), Handler))
    threading.Thread(target=server.serve_forever).start()
    stack.callback(server.shutdown)
    return server.server_port


def start_prometheus(stack):
    """Starts a busy daemon and a Prometheus that scrapes it. Returns the latter's address."""
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    socket = folder / "socket"
    (folder / "gpuarbd.json").write_text('{"backend": "cpu"}')
    await_line(start(stack, BUILD / "bin/gpuarbd", "--config", folder / "gpuarbd.json",
                     "--socket", socket), "listening")
    (folder / "trace.jsonl").write_text("".join(json.dumps(line) + "\n" for line in TRACE))
    start(stack, CTL, "replay", folder / "trace.jsonl", "--socket", socket)
    target = f"127.0.0.1:{serve_metrics(stack, socket)}"
    (folder / "prometheus.yml").write_text(json.dumps({
        "scrape_configs": [{"job_name": "node", "scrape_interval": "1s",
                            "static_configs": [{"targets": [target]}]}],
    }))
    prometheus = start(stack, "prometheus", f"--config.file={folder}/prometheus.yml",
                       f"--storage.tsdb.path={folder}/data", "--web.listen-address=127.0.0.1:0")
    address = await_line(prometheus, r'msg="Listening on".* address=(\S+)')[1]
    await_line(prometheus, "Server is ready")
    return address


def dashboard_queries():
    """Yields each query of the dashboard, with the labels that must be in its results."""
    dashboard = json.loads((SHIPPED / "dashboard.json").read_text())
    for variable in dashboard["templating"]["list"]:
        if variable["type"] == "query":
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            yield series, {label}
    for panel in dashboard["panels"]:
        for target in panel["targets"]:
            yield target["expr"], set(re.findall(r"{{(\w+)}}", target["legendFormat"]))


def await_results(address, query):
    for name, value in VARIABLES.items():
        query = query.replace(name, value)
    url = f"http://{address}/api/v1/query?{urllib.parse.urlencode({'query': query})}"
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    until = time.monotonic() + TIMEOUT
    while time.monotonic() < until:
        with direct.open(url, timeout=TIMEOUT) as answer:
            results = json.load(answer)["data"]["result"]
        if any(math.isfinite(float(result["value"][1])) for result in results):
            return results
        time.sleep(0.2)
    raise AssertionError(f"there are no values for {query}")


@unittest.skipUnless(shutil.which("promtool") and shutil.which("prometheus"), "no Prometheus")
class Monitoring(unittest.TestCase):
    def test_each_alert_fires_when_it_should(self):
        tests = Path(__file__).with_name("alerts.yml")
        done = subprocess.run(["promtool", "test", "rules", tests], capture_output=True, text=True)
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        self.assertEqual(set(re.findall(r"- alert: (\w+)", (SHIPPED / "alerts.yml").read_text())),
                         set(re.findall(r"- alertname: (\w+)", tests.read_text())))

    def test_the_dashboard_and_the_alerts_use_what_a_daemon_exposes(self):
        with contextlib.ExitStack() as stack:
            address = start_prometheus(stack)
            queries = list(dashboard_queries())
            self.assertGreater(len(queries), 12)
            for query, labels in queries:
                for result in await_results(address, query):
                    self.assertLessEqual(labels, set(result["metric"]), query)
            for metric in set(re.findall(r"gpuarb_\w+", (SHIPPED / "alerts.yml").read_text())):
                await_results(address, metric)


if __name__ == "__main__":
    main()
