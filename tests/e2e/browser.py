"""Drives headless Chromium by the DevTools protocol, over pipes, so that no port is open."""

import base64
import fcntl
import json
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --disable-dev-shm-usage --hide-scrollbars
    --remote-debugging-pipe""".split()

KEY_CODES = {"Enter": 13, "Escape": 27, "Tab": 9, "ArrowLeft": 37, "ArrowUp": 38}
KEY_CODES |= {"ArrowRight": 39, "ArrowDown": 40}

# The page is busy while it unpacks and draws a view. A frame later, its canvases have their sizes.
SETTLE = """new Promise(done => {
    const frame = () => new Promise(requestAnimationFrame);
    (async () => {
        do { await frame(); await frame(); } while (document.querySelector('[aria-busy=true]'));
        done();
    })();
})"""


def find_chromium():
    return os.environ.get("NSP_TEST_CHROMIUM") or shutil.which("chromium")


def high_pipe():
    """Clear of the descriptors 3 and 4, which Chromium's ends must become."""
    ends = os.pipe()
    moved = [fcntl.fcntl(end, fcntl.F_DUPFD_CLOEXEC, 10) for end in ends]
    for end in ends:
        os.close(end)
    return moved


class Browser:
    """One tab. `requests` and `complaints` gather what the page asked for and what it logged."""

    def __init__(self):
        self.profile = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        (its_input, commands), (replies, its_output) = high_pipe(), high_pipe()
        flags = [*FLAGS, f"--user-data-dir={self.profile.name}"]
        flags += ["--no-sandbox"] if os.geteuid() == 0 else []
        self.process = subprocess.Popen(
            ["bash", "-c", f'exec "$@" 3<&{its_input} 4>&{its_output}', "-", find_chromium()]
            + flags,
            pass_fds=(its_input, its_output),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        os.close(its_input)
        os.close(its_output)
        self.commands, self.replies = open(commands, "wb"), open(replies, "rb", buffering=0)
        self.unread, self.sent, self.session, self.loads = b"", 0, None, 0
        self.requests, self.complaints = [], []
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        self.session = self.call("Target.attachToTarget", targetId=target, flatten=True)[
            "sessionId"
        ]
        for domain in ("Page", "Runtime", "Network", "Log"):
            self.call(f"{domain}.enable")
        self.call("Emulation.setFocusEmulationEnabled", enabled=True)
        self.resize(1360, 860)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self.commands.close()
        self.replies.close()
        self.profile.cleanup()

    def receive(self):
        while b"\0" not in self.unread:
            more = self.replies.read(1 << 20)
            assert more, "Chromium has ended"
            self.unread += more
        text, self.unread = self.unread.split(b"\0", 1)
        message = json.loads(text)
        method, details = message.get("method"), message.get("params")
        self.loads += method == "Page.loadEventFired"
        if method == "Network.requestWillBeSent":
            self.requests.append(details["request"]["url"])
        elif method in ("Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded"):
            self.complaints.append(details)
        return message

    def call(self, method, **params):
        self.sent += 1
        message = {"id": self.sent, "method": method, "params": params}
        message |= {"sessionId": self.session} if self.session else {}
        self.commands.write(json.dumps(message).encode() + b"\0")
        self.commands.flush()
        while (reply := self.receive()).get("id") != self.sent:
            pass
        assert "error" not in reply, reply
        return reply["result"]

    def evaluate(self, expression):
        reply = self.call(
            "Runtime.evaluate", expression=expression, awaitPromise=True, returnByValue=True
        )
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def settle(self):
        self.evaluate(SETTLE)

    def navigate(self, url):
        loads = self.loads
        self.call("Page.navigate", url=url)
        while self.loads == loads:
            self.receive()

    def open(self, path, fragment=""):
        """Loads it afresh, even if only the fragment differs."""
        self.navigate("about:blank")
        self.call("Input.dispatchMouseEvent", type="mouseMoved", x=0, y=0)  # Off the graphs.
        self.navigate(f"{Path(path).resolve().as_uri()}#{fragment}")
        self.settle()

    def go(self, fragment):
        self.evaluate(
            f"""new Promise(done => {{
            const before = location.href;
            addEventListener('hashchange', done, {{once: true}});
            location.hash = {json.dumps(fragment)};
            if (location.href === before) done();
        }}).then(() => null)"""
        )
        self.settle()

    def resize(self, width, height, scale=1):
        self.call(
            "Emulation.setDeviceMetricsOverride",
            width=width,
            height=height,
            deviceScaleFactor=scale,
            mobile=False,
        )

    def prefer(self, scheme):
        self.call(
            "Emulation.setEmulatedMedia",
            features=[{"name": "prefers-color-scheme", "value": scheme}],
        )

    def each(self, selector, expression):
        """The expression's value for each element `e` that matches."""
        return self.evaluate(
            f"[...document.querySelectorAll({json.dumps(selector)})].map(e => {expression})"
        )

    def texts(self, selector):
        return self.each(selector, "e.textContent")

    def text(self, selector="main"):
        return "\n".join(self.each(selector, "e.innerText"))

    def mouse(self, kind, selector, x, y, **more):
        """At a share of the element's width, and so many pixels below its top."""
        box = self.each(
            selector, "(e.scrollIntoView({block: 'nearest'}), e.getBoundingClientRect().toJSON())"
        )[0]
        self.call(
            "Input.dispatchMouseEvent",
            type=kind,
            x=box["x"] + x * box["width"],
            y=box["y"] + y,
            **more,
        )
        self.settle()

    def click(self, selector, x=0.5, y=8):
        for kind in ("mousePressed", "mouseReleased"):
            self.mouse(kind, selector, x, y, button="left", clickCount=1)

    def press(self, *keys):
        for key in keys:
            text = {"Enter": "\r"}.get(key, key if len(key) == 1 else "")
            code = KEY_CODES.get(key, 0)
            self.call(
                "Input.dispatchKeyEvent",
                type="keyDown",
                key=key,
                text=text,
                windowsVirtualKeyCode=code,
            )
            self.call("Input.dispatchKeyEvent", type="keyUp", key=key, windowsVirtualKeyCode=code)
            self.settle()

    def screenshot(self, path):
        Path(path).write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))
