"""One tab of a headless Chromium, driven over its debugging pipe."""
import base64
import fcntl
import json
import os
import select
import shutil
import subprocess
import tempfile

PROGRAM = shutil.which("chromium-headless-shell") or shutil.which("chromium")
TIMEOUT_S = 60
CONTROL_KEY = 2
NO_BUS = {f"DBUS_{bus}_BUS_ADDRESS": "disabled:" for bus in ("SYSTEM", "SESSION")}


class Browser:
    def __init__(self):
        self.profile = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        commands, self.commands = os.pipe()
        self.replies, replies = os.pipe()

        def give_pipes():
            spare = [fcntl.fcntl(end, fcntl.F_DUPFD_CLOEXEC, 5) for end in (commands, replies)]
            os.dup2(spare[0], 3)
            os.dup2(spare[1], 4)

        flags = ["--headless", "--disable-gpu", "--remote-debugging-pipe", "--hide-scrollbars",
                 "--no-first-run", "--disable-background-networking", "--disable-component-update",
                 f"--user-data-dir={self.profile.name}"]
        if os.geteuid() == 0:
            flags.append("--no-sandbox")  # it will not start as root otherwise
        self.process = subprocess.Popen([PROGRAM, *flags], preexec_fn=give_pipes, close_fds=False,
                                        stderr=subprocess.DEVNULL, env={**os.environ, **NO_BUS})
        os.close(commands)
        os.close(replies)
        self.unread, self.last_id, self.events, self.session = b"", 0, [], {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in "Page", "Runtime", "Log", "Network":
            self.call(f"{domain}.enable")

    def close(self):
        os.close(self.commands)  # which ends it
        self.process.wait(TIMEOUT_S)
        os.close(self.replies)
        self.profile.cleanup()

    def receive(self):
        while b"\0" not in self.unread:
            ready, _, _ = select.select([self.replies], [], [], TIMEOUT_S)
            more = ready and os.read(self.replies, 1 << 20)
            if not more:
                raise RuntimeError(f"{PROGRAM} has ended or does not answer")
            self.unread += more
        text, _, self.unread = self.unread.partition(b"\0")
        message = json.loads(text)
        if "method" in message:
            self.events.append(message)
        return message

    def call(self, method, **params):
        self.last_id += 1
        request = {"id": self.last_id, "method": method, "params": params, **self.session}
        os.write(self.commands, json.dumps(request).encode() + b"\0")
        while (reply := self.receive()).get("id") != self.last_id:
            pass
        if "error" in reply:
            raise RuntimeError(f"{method}: {reply['error']}")
        return reply["result"]

    def seen(self, method):
        """The parameters of such events, since the page was opened."""
        return [event["params"] for event in self.events if event["method"] == method]

    def open(self, url, width=1280, height=1000, dark=False, scale=1):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height,
                  deviceScaleFactor=scale, mobile=False)
        self.call("Emulation.setEmulatedMedia",
                  features=[{"name": "prefers-color-scheme", "value": "dark" if dark else "light"}])
        for address in "about:blank", url:
            self.events.clear()
            self.call("Page.navigate", url=address)
            while not self.seen("Page.loadEventFired"):
                self.receive()

    def value(self, expression):
        """Its value once the page has painted what is due."""
        waited = f"new Promise(requestAnimationFrame).then(() => {expression})"
        reply = self.call("Runtime.evaluate", expression=waited, awaitPromise=True,
                          returnByValue=True)
        if "exceptionDetails" in reply:
            raise RuntimeError(f"{expression}: {reply['result']}")
        return reply["result"].get("value")

    def complaints(self):
        errors = [each for each in self.seen("Log.entryAdded") if each["entry"]["level"] == "error"]
        return self.seen("Runtime.exceptionThrown") + errors

    def mouse(self, kind, x, y, **params):
        self.call("Input.dispatchMouseEvent", type=f"mouse{kind}", x=x, y=y, **params)

    def drag(self, x, y, to_x):
        self.mouse("Pressed", x, y, button="left", clickCount=1)
        self.mouse("Moved", to_x, y, button="left")
        self.mouse("Released", to_x, y, button="left", clickCount=1)

    def click(self, x, y):
        self.drag(x, y, x)

    def press(self, *keys):
        for key in keys:
            text = key if len(key) == 1 else ""  # a list's type-ahead reacts only to text
            self.call("Input.dispatchKeyEvent", type="keyDown", key=key, text=text)

    def screenshot(self, path):
        self.value("0")
        with open(path, "wb") as file:
            file.write(base64.b64decode(self.call("Page.captureScreenshot")["data"]))
