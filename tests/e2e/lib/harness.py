"""Drives the real lbrd and lbrctl. See also fixtures.py (profiled programs) and bolt.py (the judges).

Run one file, or one test of it, from anywhere:

    python3 tests/e2e/test_SUBJECT.py [-k PATTERN]

LBRD_BUILD names the build directory (default: build/ in the source tree). A test file derives from
harness.TestCase, ends by calling harness.main(), and is listed in tests/module.mk. It imports
from this folder, and never from another test file.
"""
import http.client
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import unittest
from pathlib import Path
from typing import NamedTuple

SOURCE = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("LBRD_BUILD", SOURCE / "build")).resolve()
LBRD = BUILD / "lbrd"
LBRCTL = BUILD / "lbrctl"

# Only a hang reaches this, even under a sanitizer on a busy machine.
TIMEOUT_S = 120

SANITIZER_REPORT = re.compile(r"^SUMMARY: \w+Sanitizer|^==\d+==ERROR|: runtime error: ", re.M)


def environment(extra=None):
    """The caller's environment, less what would lead a test to anything it has not set up."""
    outside = ("LBRD_DIR", "DEBUGINFOD_URLS", "NOTIFY_SOCKET", "WATCHDOG_USEC", "JOURNAL_STREAM")
    outside += ("LBRD_SERVER", "LBRD_TLS_CERT", "LBRD_TLS_KEY", "LBRD_TLS_CA")
    kept = {name: value for name, value in os.environ.items() if name not in outside}
    return kept | {name: str(value) for name, value in (extra or {}).items()}


def as_bytes(data):
    return data.encode() if isinstance(data, str) else data


def wait_until(condition, what="the condition"):
    """Polls until condition() is true, and returns its value."""
    deadline = time.monotonic() + TIMEOUT_S
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"timed out waiting for {what}")
        time.sleep(0.005)
    return value


class Result(NamedTuple):
    returncode: int
    stdout: bytes
    stderr: str

    @property
    def text(self):
        return self.stdout.decode()

    def json(self):
        return json.loads(self.stdout)


def run(*command, input=b"", status=0, env=None, **options):
    """Runs a command to its end. Fails the test on a sanitizer report, or unless it exits with
    `status`; None accepts any."""
    command = [str(word) for word in command]
    done = subprocess.run(
        command, input=as_bytes(input), capture_output=True, env=environment(env), timeout=TIMEOUT_S, **options
    )
    result = Result(done.returncode, done.stdout, done.stderr.decode(errors="replace"))
    if status not in (None, result.returncode) or SANITIZER_REPORT.search(result.stderr):
        raise AssertionError(f"{' '.join(command)}: exit status {result.returncode}, wanted {status}\n{result.stderr}")
    return result


def lbrctl(*args, **options):
    return run(LBRCTL, *args, **options)


def convert(elf, profile, *options, **more):
    """`profile` is a path, or the text itself."""
    if isinstance(profile, str):
        return lbrctl("convert", elf, "-p", "-", *options, input=profile, **more)
    return lbrctl("convert", elf, "-p", profile, *options, **more)


def connect(path):
    sock = socket.socket(socket.AF_UNIX)
    sock.settimeout(TIMEOUT_S)
    try:
        sock.connect(str(path))
    except OSError:
        sock.close()
        raise
    return sock


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class Ingest:
    """A raw connection that speaks the ingest protocol."""

    def __init__(self, sock):
        self.socket = sock
        self.replies = sock.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def close(self):
        self.replies.close()
        self.socket.close()

    def send(self, data):
        self.socket.sendall(as_bytes(data))

    def reply(self):
        """The next reply line without its end; "" once the daemon has closed the connection."""
        return self.replies.readline().decode().rstrip("\n")

    def ask(self, data):
        self.send(data)
        return self.reply()

    def finish(self):
        """Closes the sending half and returns all remaining replies."""
        self.socket.shutdown(socket.SHUT_WR)
        return self.replies.read().decode().splitlines()


def batch(binary_id, records, *attributes):
    """A framed batch, as in batch("ab12", "B 1 2 3 0\\n", "id=token", "label.zone=a")."""
    return " ".join([f"BEGIN binary={binary_id}", *attributes]).encode() + b"\n" + as_bytes(records) + b"END\n"


class Response(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def text(self):
        return self.body.decode()

    def json(self):
        return json.loads(self.body)


def request(sock, target, method="GET", body=None, headers=None):
    """One HTTP request over a connected socket, which it closes."""
    connection = http.client.HTTPConnection("localhost")
    connection.sock = sock
    try:
        connection.request(method, target, body, headers or {})
        response = connection.getresponse()
        return Response(response.status, response.headers, response.read())
    finally:
        connection.close()


class Daemon:
    """An lbrd on a private --dir. A `with` block starts it, then stops it and removes its files.

    `config` is the text of its configuration file, `env` adds to its environment, and `wrapper`
    is a command to run it under, such as strace or prlimit.
    """

    def __init__(self, config=None, env=None, wrapper=(), directory=None, program=LBRD, pass_fds=()):
        self.home = Path(tempfile.mkdtemp(prefix="lbrd-"))
        self.dir = Path(directory or self.home / "dir")
        self.dir.mkdir(exist_ok=True)
        self.config_path = self.home / "lbrd.conf"
        self.log_path = self.home / "log"
        self.ingest_socket = self.dir / "ingest.sock"
        self.query_socket = self.dir / "query.sock"
        self.admin_socket = self.dir / "admin.sock"
        self.env = env or {}
        self.wrapper = wrapper
        self.program = program
        self.pass_fds = pass_fds
        self.process = None
        self.pid = None
        self.notifications = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.notifications.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        self.notifications.bind(str(self.home / "notify"))
        self.notifications.settimeout(0.05)
        if config is not None:
            self.configure(config)

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *exception):
        self.close()

    def close(self):
        try:
            if self.process:
                self.stop()
        finally:
            self.notifications.close()
            shutil.rmtree(self.home)

    def configure(self, config):
        """Replaces the configuration file, for the next start or reload."""
        self.config_path.write_bytes(as_bytes(config))

    def log(self):
        """All that the daemon has printed, over all of its starts."""
        return self.log_path.read_text(errors="replace")

    def start(self):
        """Returns once the daemon has said that it is ready."""
        config = ["-c", self.config_path] if self.config_path.exists() else []
        command = [str(word) for word in (*self.wrapper, self.program, "--dir", self.dir, *config)]
        env = environment({"NOTIFY_SOCKET": self.notifications.getsockname(), **self.env})
        with open(self.log_path, "ab") as log:
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=env, pass_fds=self.pass_fds
            )
        self.pid = self.process.pid
        self.pid = self.await_notification("READY=1")

    def await_notification(self, line):
        """Waits for a line of the sd_notify protocol, and returns its sender's process id."""
        def received():
            try:
                message, [(_, _, credentials)], _, _ = self.notifications.recvmsg(4096, socket.CMSG_SPACE(12))
            except TimeoutError:
                if self.process.poll() is not None:
                    raise AssertionError(f"lbrd ended with {self.wait(None)} before {line}\n{self.log()}") from None
                return None
            return line in message.decode().split("\n") and int.from_bytes(credentials[:4], "little")

        return wait_until(received, line)

    def signal(self, number):
        if self.process.poll() is None:
            os.kill(self.pid, number)

    def wait(self, status=0):
        """Waits for the daemon's end. Fails the test as run() does."""
        process, self.process = self.process, None
        try:
            process.wait(TIMEOUT_S)
        except subprocess.TimeoutExpired:
            os.kill(self.pid, signal.SIGKILL)
            process.wait()
            raise AssertionError(f"lbrd did not end\n{self.log()}") from None
        if status not in (None, process.returncode) or SANITIZER_REPORT.search(self.log()):
            raise AssertionError(f"lbrd: exit status {process.returncode}, wanted {status}\n{self.log()}")
        return process.returncode

    def stop(self):
        self.signal(signal.SIGTERM)
        self.wait()

    def kill(self):
        self.signal(signal.SIGKILL)
        self.wait(-signal.SIGKILL)

    def restart(self):
        self.stop()
        self.start()

    def lbrctl(self, *args, **options):
        return lbrctl("--dir", self.dir, *args, **options)

    def ingest(self):
        return Ingest(connect(self.ingest_socket))

    def get(self, target, **options):
        return request(connect(self.query_socket), target, **options)

    def admin(self, target, method="POST", **options):
        return request(connect(self.admin_socket), target, method, **options)

    def metric(self, name):
        """One series of /metrics, as in 'lbrd_x_total{kind="a"}'; without labels, the sum of all."""
        samples = [line.rsplit(" ", 1) for line in self.get("/metrics").text.splitlines() if line.startswith(name)]
        values = [json.loads(value) for series, value in samples if name in (series, series.split("{")[0])]
        if not values:
            raise AssertionError(f"/metrics has no {name}")
        return sum(values)

    def await_metric(self, name, at_least):
        wait_until(lambda: self.metric(name) >= at_least, f"{name} to reach {at_least}")


class TestCase(unittest.TestCase):
    """Gives each test a scratch folder, self.tmp, and daemons that end with the test."""

    def run(self, result=None):
        with tempfile.TemporaryDirectory(prefix="lbrd-") as scratch:
            self.tmp = Path(scratch)
            return super().run(result)

    def start_daemon(self, config=None, **options):
        return self.enterContext(Daemon(config, **options))

    def write(self, name, data):
        """Makes a scratch file and returns its path."""
        path = self.tmp / name
        path.write_bytes(as_bytes(data))
        return path

    def assertSameLines(self, got, want):
        """Like assertEqual for two large outputs, without the cost of a full diff."""
        got, want = as_bytes(got).splitlines(True), as_bytes(want).splitlines(True)
        for number, (got_line, want_line) in enumerate(zip(got + [b""], want + [b""]), 1):
            self.assertEqual(got_line, want_line, f"line {number}; got {len(got)} lines, want {len(want)}")


def main():
    unittest.main(verbosity=2)
