"""What the store costs when its database is far away, and when it holds very many binaries."""
import contextlib
import json
import queue
import re
import socket
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from measure import Bench, Cost, Daemon, described, duration, heading, median, once, once_with_memory, row, run, times
from remote import postgres
from scaling import push_batches

ROUND_TRIP_S = 0.020
RECORD = "B 1000 2000 1 0\n"
LABEL_SETS, BUILDS, BINARIES = 1000, 365, 100_000


def forward(source: socket.socket, sink: socket.socket) -> None:
    """Delays the bytes by half a round trip, without limiting their rate."""
    pieces: queue.Queue[tuple[float, bytes]] = queue.Queue()

    def deliver() -> None:
        with contextlib.suppress(OSError):
            for due, data in iter(pieces.get, (0, b"")):
                time.sleep(max(0, due - time.monotonic()))
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    threading.Thread(target=deliver, daemon=True).start()
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 20):
            pieces.put((time.monotonic() + ROUND_TRIP_S / 2, data))
    pieces.put((0, b""))


@contextlib.contextmanager
def distant(conninfo: str, folder: Path) -> Iterator[str]:
    """Yields a connection string for the same server, by way of a slow socket in `folder`."""
    name = ".s.PGSQL.5432"

    def serve() -> None:
        with contextlib.suppress(OSError):
            while True:
                client, server = listener.accept()[0], socket.socket(socket.AF_UNIX)
                server.connect(re.findall(r"host=(\S+)", conninfo)[0] + f"/{name}")
                for ends in ((client, server), (server, client)):
                    threading.Thread(target=forward, args=ends, daemon=True).start()

    with socket.create_server(str(folder / name), family=socket.AF_UNIX) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield f"{conninfo} host={folder}"


def await_compaction(daemon: Daemon, segments: int) -> Cost:
    start = time.perf_counter()
    while json.loads(run(*daemon.ctl("status", "--json")))["store"]["runs"] > segments:
        time.sleep(0.1)
    return Cost(time.perf_counter() - start)


def query_costs(bench: Bench, daemon: Daemon) -> dict[str, Cost]:
    """Each export follows a new batch, so that none comes from the cache."""
    sqlite, now = bench.corpus / "sqlite/sqlite", int(time.time())
    heads = [f"binary={run(bench.lbrctl, 'id', sqlite).split()[0]} label.n={n} time={now}" for n in range(LABEL_SETS)]
    records = "".join(sqlite.with_name("sampled.preagg").read_text().splitlines(True)[:100])

    def export() -> Cost:
        push_batches(daemon, heads[:1], records)
        return once(*daemon.ctl("export", "sqlite", "-o", "/dev/null"))

    run(*daemon.ctl("add", sqlite))
    for _ in range(2):
        push_batches(daemon, heads, records)
    costs = {f"compact {LABEL_SETS:,} label sets": await_compaction(daemon, LABEL_SETS),
             "export them": median(export),
             "list": median(lambda: once(*daemon.ctl("list"))),
             "the front page": median(lambda: once(*daemon.curl("/", Path("/dev/null"))))}
    push_batches(daemon, [f"binary=ab{n:05x}0 program=sqlite time={now - 86400 * n}" for n in range(1, BUILDS)], RECORD)
    costs[f"top of the newest of {BUILDS} builds"] = median(lambda: once(*daemon.ctl("top", "sqlite")))
    return costs


def small_batches(bench: Bench, daemon: Daemon) -> float:
    (bench.scratch / "small").write_text(RECORD)
    report = json.loads(run(bench.build / "bench/ingest", daemon.dir, bench.scratch / "small", 40, 1, 40))
    return float(report["batches"] / report["seconds"])


def far_database(bench: Bench) -> None:
    heading("PostgreSQL at a distance", "Job", f"At {ROUND_TRIP_S * 1000:.0f} ms", "On this host", "Ratio")
    costs, rates = [], []
    for is_far in (True, False):
        with postgres() as near, distant(near, bench.scratch) if is_far else contextlib.nullcontext(near) as conninfo:
            with bench.daemon(f"[store]\npostgres = {conninfo}\n") as daemon:
                costs.append(query_costs(bench, daemon))
                rates.append(small_batches(bench, daemon))
    for job, far in costs[0].items():
        row(job, duration(far), duration(costs[1][job]), times(far.seconds / costs[1][job].seconds))
    row("small batches from 40 senders", *(f"{rate:,.0f} a second" for rate in rates), times(rates[0] / rates[1]))


def written_bytes(daemon: Daemon) -> int:
    assert daemon.process
    return int(re.findall(r"wchar: (\d+)", Path(f"/proc/{daemon.process.pid}/io").read_text())[0])


def many_binaries(bench: Bench) -> None:
    heading(f"{BINARIES:,} binaries", "Job", "Result", "The daemon's CPU time", "Its peak memory")
    archive = bench.scratch / "backup.tar"

    def eight_at_once(path: str) -> str:
        start = time.perf_counter()
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda _: once(*daemon.curl(path, Path("/dev/null"))), range(8)))
        return duration(Cost(time.perf_counter() - start))

    def backup() -> str:
        before, cost = written_bytes(daemon), once(*daemon.ctl("backup", archive))
        size, written = archive.stat().st_size, written_bytes(daemon) - before
        return f"{duration(cost)} for {size / 2**20:.0f} MB; the daemon writes {times(written / size)} that"

    jobs: dict[str, Callable[[], str]] = {
        "eight lists at once": lambda: eight_at_once("/v1/binaries"),
        "eight front pages at once": lambda: eight_at_once("/"),
        "lbrctl list": lambda: described(once_with_memory(*daemon.ctl("list"))),
        "backup": backup,
    }
    with bench.daemon() as daemon:
        push_batches(daemon, [f"binary={number:040x}" for number in range(1, 2 * BINARIES, 2)], RECORD)
        for job, measure in jobs.items():
            daemon.restart()
            before = daemon.cpu_seconds()
            row(job, measure(), f"{daemon.cpu_seconds() - before:.1f} s", f"{daemon.peak_megabytes():.0f} MB")
