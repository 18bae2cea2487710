"""Acknowledged ingest: locally into SQLite, and over TLS into PostgreSQL."""
import filecmp
import json
import re
import socket
import sqlite3
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from measure import Bench, Command, Cost, Daemon, duration, heading, median, once, row, run, times
from remote import cluster

COPIES = 30
LOAD_S = 3
PUSHES = 120


def batch_of(bench: Bench) -> Path:
    return bench.corpus / "clang/sampled.preagg"


def millions(rate: float) -> str:
    return f"{rate / 1e6:.1f}M lines/s"


def rate(bench: Bench, address: object, senders: int = 4, label_sets: int = 1) -> float:
    def attempt() -> float:
        report = run(bench.build / "bench/ingest", address, batch_of(bench), senders, LOAD_S, label_sets)
        return float(json.loads(report)["lines_per_second"])

    return statistics.median(attempt() for _ in range(3))


def peer_rate(bench: Bench, many: Path) -> float:
    """The peer's own clock for its parser alone."""

    def attempt() -> Cost:
        log = run("perf2bolt-22", bench.corpus / "sqlite/sqlite", "-strict=0", "-pa", "-p", many, "-o", "/dev/null",
                  "-time-aggr")
        return Cost(float(re.findall(r"([\d.]+) \([ \d.]+%\) +Parsing aggregated", log)[0]))

    return many.read_bytes().count(b"\n") / median(attempt).seconds


def socket_rate(bench: Bench) -> float:
    """The same lines through a socket whose reader discards them."""
    data = batch_of(bench).read_bytes()
    sender, receiver = socket.socketpair()

    def send() -> None:
        with sender:
            for _ in range(10 * COPIES):
                sender.sendall(data)

    buffer = bytearray(256 << 10)
    start = time.perf_counter()
    threading.Thread(target=send).start()
    with receiver:
        while receiver.recv_into(buffer):
            pass
    return 10 * COPIES * data.count(b"\n") / (time.perf_counter() - start)


def rate_during_exports(bench: Bench, daemon: Daemon) -> float:
    clang = bench.corpus / "clang/clang"
    run(*daemon.ctl("push", "--binary", clang, clang.with_name("exact.preagg")))
    with ThreadPoolExecutor() as pool:
        load = pool.submit(rate, bench, daemon.dir)
        while not load.done():
            run(*daemon.ctl("export", "clang", "-o", "/dev/null"))
        return load.result()


def bare_commit(bench: Bench) -> Cost:
    database = sqlite3.connect(bench.scratch / "bare.db", isolation_level=None)
    database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE IF NOT EXISTS t (b)")

    def attempt() -> Cost:
        start = time.perf_counter()
        database.execute("INSERT INTO t VALUES (zeroblob(1000))")
        return Cost(time.perf_counter() - start)

    return median(attempt)


def ingest(bench: Bench) -> None:
    heading("Acknowledged ingest", "Job", "Result", "Beside", "Ratio")
    many = bench.scratch / "many.preagg"
    many.write_bytes(batch_of(bench).read_bytes() * COPIES)
    theirs, limit = peer_rate(bench, many), socket_rate(bench)
    with bench.daemon() as daemon:
        ours = rate(bench, daemon.dir)
        row("4 senders", millions(ours), f"perf2bolt's parser: {millions(theirs)}", times(ours / theirs))
        row("", f"{daemon.peak_megabytes():.0f} MB", f"reading the socket: {millions(limit)}", times(ours / limit))
        busy = rate_during_exports(bench, daemon)
        row("4 senders, during exports of clang", millions(busy), "without them", times(busy / ours))
        for job, senders, label_sets in (("40 senders", 40, 1), ("4 senders, 10 label sets", 4, 10)):
            more = rate(bench, daemon.dir, senders, label_sets)
            row(job, millions(more), "4 senders, 1 label set", times(more / ours))
        pushed = statistics.median(push_rate(bench, daemon.ctl()) for _ in range(3))
        row("4 of lbrctl push at once", millions(pushed), "perf2bolt's parser", times(pushed / theirs))
        push = median(lambda: once(*daemon.ctl("push", "--binary-id", "be9c4be9", many)))
        pushed = many.read_bytes().count(b"\n") / push.seconds
        row("one lbrctl push of the parser's file", millions(pushed), "perf2bolt's parser", times(pushed / theirs))
    small = bench.scratch / "small.preagg"
    small.write_text("".join(batch_of(bench).read_text().splitlines(True)[:1000]))
    with bench.daemon() as daemon:
        push = median(lambda: once(*daemon.ctl("push", "--binary-id", "be9c4be9", small)))
    commit, start = bare_commit(bench), median(lambda: once(bench.lbrctl, "--version"))
    row("a lone push of 1,000 lines", duration(push), f"a commit, {duration(commit)}, plus a start, {duration(start)}",
        times(push.seconds / (commit.seconds + start.seconds)))


def exports_of_clang(bench: Bench, client: Command, output: Path) -> dict[str, Cost]:
    clang = bench.corpus / "clang/clang"
    run(*client, "push", "--binary", clang, clang.with_name("exact.preagg"))
    run(*client, "export", "clang", "-o", output)

    def attempt(is_after_batch: bool) -> float:
        if is_after_batch:
            run(*client, "push", "--binary", clang, batch_of(bench))
        output.unlink()
        return once(*client, "export", "clang", "-o", output).seconds

    return {
        job: Cost(statistics.median(attempt(is_after_batch) for _ in range(15)))
        for job, is_after_batch in (("export after a new batch", True), ("export with nothing new", False))
    }


def push_rate(bench: Bench, client: Command) -> float:
    """Four agents that each run lbrctl again and again."""
    with ThreadPoolExecutor(4) as pool:
        start = time.perf_counter()
        list(pool.map(lambda _: once(*client, "push", "--binary-id", "be9c4be9", batch_of(bench)), range(PUSHES)))
        return PUSHES * batch_of(bench).read_bytes().count(b"\n") / (time.perf_counter() - start)


def remote(bench: Bench) -> None:
    heading("Clang on PostgreSQL", "Job", "Result", "Unix socket and SQLite", "Ratio")
    want, got = bench.scratch / "want", bench.scratch / "got"
    with bench.daemon() as daemon:
        local_exports = exports_of_clang(bench, daemon.ctl(), want)
        local_rates = rate(bench, daemon.dir), push_rate(bench, daemon.ctl())
    with cluster(bench) as (config, server):
        for way in ("Unix socket", "TLS"):
            with bench.daemon(config) as daemon:
                client = [bench.lbrctl, "--server", server] if way == "TLS" else daemon.ctl()
                for job, ours in exports_of_clang(bench, client, got).items():
                    verdict = bench.verdict(filecmp.cmp(want, got, shallow=False), "same bytes")
                    row(f"{way}: {job}; {verdict}", duration(ours), duration(local_exports[job]),
                        times(ours.seconds / local_exports[job].seconds))
                run(*daemon.ctl("forget", "clang"))
                rates = rate(bench, server if way == "TLS" else daemon.dir), push_rate(bench, client)
                for job, ours_rate, local in zip(("4 pipelining senders", "4 of lbrctl push"), rates, local_rates):
                    row(f"{way}: {job}", millions(ours_rate), millions(local), times(ours_rate / local))
                before = daemon.cpu_seconds()
                push_rate(bench, client)
                each = Cost((daemon.cpu_seconds() - before) / PUSHES)
                row(f"{way}: lbrd's CPU time for a push", duration(each), "", "")
