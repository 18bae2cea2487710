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

from measure import Bench, Cost, Daemon, duration, heading, median, once, row, run, times
from remote import cluster

COPIES = 30
LOAD_S = 3


def batch_of(bench: Bench) -> Path:
    return bench.corpus / "clang/sampled.preagg"


def millions(rate: float) -> str:
    return f"{rate / 1e6:.1f}M lines/s"


def rate(bench: Bench, address: object, senders: int = 4, label_sets: int = 1) -> float:
    def attempt() -> float:
        report = run(bench.build / "bench/ingest", address, batch_of(bench), senders, LOAD_S, label_sets)
        return float(json.loads(report)["lines_per_second"])

    return statistics.median(attempt() for _ in range(3))


def peer_rate(bench: Bench) -> float:
    """The peer's own clock for its parser alone."""
    many = bench.scratch / "many.preagg"
    many.write_bytes(batch_of(bench).read_bytes() * COPIES)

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
    theirs, limit = peer_rate(bench), socket_rate(bench)
    with bench.daemon() as daemon:
        ours = rate(bench, daemon.dir)
        row("4 senders", millions(ours), f"perf2bolt's parser: {millions(theirs)}", times(ours / theirs))
        row("", f"{daemon.peak_megabytes():.0f} MB", f"reading the socket: {millions(limit)}", times(ours / limit))
        busy = rate_during_exports(bench, daemon)
        row("4 senders, during exports of clang", millions(busy), "without them", times(busy / ours))
    small = bench.scratch / "small.preagg"
    small.write_text("".join(batch_of(bench).read_text().splitlines(True)[:1000]))
    with bench.daemon() as daemon:
        push = median(lambda: once(*daemon.ctl("push", "--binary-id", "be9c4be9", small)))
    commit, start = bare_commit(bench), median(lambda: once(bench.lbrctl, "--version"))
    row("a lone push of 1,000 lines", duration(push), f"a commit, {duration(commit)}, plus a start, {duration(start)}",
        times(push.seconds / (commit.seconds + start.seconds)))


def repeated_export(bench: Bench, client: list[object], output: Path) -> Cost:
    clang = bench.corpus / "clang/clang"
    run(*client, "push", "--binary", clang, clang.with_name("exact.preagg"))
    run(*client, "export", "clang", "-o", output)

    def attempt() -> Cost:
        run(*client, "push", "--binary", clang, batch_of(bench))
        return once(*client, "export", "clang", "-o", output)

    return Cost(statistics.median(attempt().seconds for _ in range(9)))


def remote(bench: Bench) -> None:
    heading("PostgreSQL and TLS", "Job", "Result", "Unix socket and SQLite", "Ratio")
    want, got = bench.scratch / "want", bench.scratch / "got"
    with bench.daemon() as daemon:
        local_export = repeated_export(bench, list(daemon.ctl()), want)
        local_rate = rate(bench, daemon.dir)
    with cluster(bench) as (config, server):
        for job, over_tls in (("", False), (" over TLS", True)):
            with bench.daemon(config) as daemon:
                client = [bench.lbrctl, "--server", server] if over_tls else list(daemon.ctl())
                ours = repeated_export(bench, client, got)
                verdict = bench.verdict(filecmp.cmp(want, got, shallow=False), "same bytes")
                row(f"repeated export of clang{job}; {verdict}", duration(ours), duration(local_export),
                    times(ours.seconds / local_export.seconds))
                run(*daemon.ctl("forget", "clang"))
        with bench.daemon(config):
            over_tls_rate = rate(bench, server)
            row("ingest over TLS", millions(over_tls_rate), millions(local_rate), times(over_tls_rate / local_rate))
