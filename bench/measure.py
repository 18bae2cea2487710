"""Timing, a private daemon, and the table of results."""
import os
import re
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

Command = Sequence[object]

# Each figure is the median of as many runs as fit in this time, within these bounds.
BUDGET_S, MIN_RUNS, MAX_RUNS = 1.0, 3, 31
# A run this long is not repeated.
LONG_RUN_S = 5.0


class Cost(NamedTuple):
    seconds: float
    megabytes: float = 0


def run(*command: object) -> str:
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise SystemExit(f"{' '.join(done.args)}: exit status {done.returncode}\n{done.stderr}")
    return done.stdout + done.stderr


def once(*command: object) -> Cost:
    """From the start of a process to its end."""
    words = [str(word) for word in command]
    with tempfile.TemporaryFile() as log:
        redirections = [(os.POSIX_SPAWN_DUP2, log.fileno(), 1), (os.POSIX_SPAWN_DUP2, log.fileno(), 2)]
        start = time.perf_counter()
        _, status = os.waitpid(os.posix_spawnp(words[0], words, os.environ, file_actions=redirections), 0)
        seconds = time.perf_counter() - start
        if status:
            log.seek(0)
            raise SystemExit(f"{' '.join(words)}: failed\n{log.read().decode(errors='replace')}")
    return Cost(seconds)


def once_with_memory(*command: object) -> Cost:
    """GNU time is the parent, because a child starts out with its parent's peak."""
    with tempfile.NamedTemporaryFile("r") as report:
        seconds = once("time", "-f", "%M", "-o", report.name, *command).seconds
        return Cost(seconds, int(report.read()) / 1024)


def median(attempt: Callable[[], Cost]) -> Cost:
    costs = [attempt()]
    while costs[0].seconds < LONG_RUN_S and len(costs) < MAX_RUNS:
        if len(costs) >= MIN_RUNS and sum(cost.seconds for cost in costs) > BUDGET_S:
            break
        costs.append(attempt())
    return Cost(statistics.median(cost.seconds for cost in costs), max(cost.megabytes for cost in costs))


def timed(*command: object) -> Cost:
    first = once_with_memory(*command)
    if first.seconds > LONG_RUN_S:
        return first
    return Cost(median(lambda: once(*command)).seconds, first.megabytes)


@dataclass
class Daemon:
    build: Path
    dir: Path
    config: str = ""
    process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        self.dir.mkdir(exist_ok=True)
        (self.dir / "lbrd.conf").write_text(self.config)
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as ready, open(self.dir / "log", "ab") as log:
            ready.bind(f"\0lbrd-bench-{os.getpid()}")
            ready.settimeout(30)
            self.process = subprocess.Popen(
                [self.build / "lbrd", "--dir", self.dir, "-c", self.dir / "lbrd.conf"],
                env=os.environ | {"NOTIFY_SOCKET": f"@lbrd-bench-{os.getpid()}"},
                stderr=log,
            )
            while b"READY=1" not in ready.recv(4096):
                pass

    def stop(self) -> None:
        if self.process:
            self.process.terminate()
            self.process.wait()

    def restart(self) -> None:
        self.stop()
        self.start()

    def peak_megabytes(self) -> float:
        assert self.process
        return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[0]) / 1024

    def cpu_seconds(self) -> float:
        assert self.process
        ticks = Path(f"/proc/{self.process.pid}/stat").read_text().split()[13:15]
        return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")

    def ctl(self, *arguments: object) -> Command:
        return [self.build / "lbrctl", "--dir", self.dir, *arguments]

    def curl(self, path: str, output: Path) -> Command:
        return ["curl", "-fsS", "--unix-socket", self.dir / "query.sock", f"http://lbrd{path}", "-o", output]


@dataclass
class Bench:
    build: Path
    corpus: Path
    scratch: Path
    only_cases: Sequence[str] = ()
    disagreements: int = 0

    @property
    def lbrctl(self) -> Path:
        return self.build / "lbrctl"

    @contextmanager
    def daemon(self, config: str = "") -> Iterator[Daemon]:
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            daemon = Daemon(self.build, Path(folder), config)
            try:
                daemon.start()
                yield daemon
            finally:
                daemon.stop()

    def wants(self, *cases: str) -> bool:
        return not self.only_cases or any(case in self.only_cases for case in cases)

    def verdict(self, agrees: bool, words: str) -> str:
        self.disagreements += not agrees
        return words if agrees else f"WRONG: not {words}"


def heading(title: str, *columns: str) -> None:
    print(f"\n## {title}\n\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}", flush=True)


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def duration(cost: Cost) -> str:
    return f"{cost.seconds:.2f} s" if cost.seconds >= 1 else f"{cost.seconds * 1000:.3g} ms"


def described(cost: Cost) -> str:
    return duration(cost) + (f", {cost.megabytes:,.0f} MB" if cost.megabytes else "")


def times(ratio: float) -> str:
    return f"{ratio:.0f}×" if ratio >= 10 else f"{ratio:.2g}×" if ratio >= 1 else f"{ratio:.2f}×"
