"""What ten times the work costs."""
import json
import socket
import time
from collections.abc import Callable

from measure import Bench, Cost, Daemon, duration, heading, median, once, row, run, times


def push_batches(daemon: Daemon, heads: list[str], records: str) -> Cost:
    start = time.perf_counter()
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile() as replies:
        connection.connect(str(daemon.dir / "ingest.sock"))
        for first in range(0, len(heads), 50):
            connection.sendall("".join(f"BEGIN {head}\n{records}END\n" for head in heads[first:first + 50]).encode())
            for _ in heads[first:first + 50]:
                if not (reply := replies.readline()).startswith("OK"):
                    raise SystemExit(reply)
    return Cost(time.perf_counter() - start)


def scaling(bench: Bench) -> None:
    heading("Ten times the work", "Job", "Small", "Large", "Growth")
    clang, sqlite = bench.corpus / "clang/clang", bench.corpus / "sqlite/sqlite"
    sqlite_id = run(bench.lbrctl, "id", sqlite).split()[0]
    records = sqlite.with_name("sampled.preagg").read_text()

    def report(job: str, small: int, cost_of: Callable[[int], Cost]) -> None:
        costs = [cost_of(small), cost_of(10 * small)]
        row(job.format(f"{small:,}"), *map(duration, costs), times(costs[1].seconds / costs[0].seconds))

    def traces(count: int) -> Cost:
        part = bench.scratch / "part.preagg"
        part.write_text("".join(clang.with_name("exact.preagg").read_text().splitlines(True)[:count]))
        with bench.daemon() as daemon:

            def attempt() -> Cost:
                run(*daemon.ctl("push", "--binary", clang, part))
                return once(*daemon.ctl("export", "clang", "-o", "/dev/null"))

            attempt()
            return median(attempt)

    def binaries(count: int) -> Cost:
        with bench.daemon() as daemon:
            pushed = push_batches(daemon, [f"binary={number:016x}" for number in range(count)], records)
            return Cost(pushed.seconds + once(*daemon.ctl("list")).seconds)

    def label_sets(count: int) -> Cost:
        with bench.daemon() as daemon:
            run(*daemon.ctl("add", sqlite))
            pushed = push_batches(daemon, [f"binary={sqlite_id} label.n={number}" for number in range(count)], records)
            return Cost(pushed.seconds + once(*daemon.ctl("export", "sqlite", "-o", "/dev/null")).seconds)

    def history(days: int) -> Cost:
        now = int(time.time())
        with bench.daemon() as daemon:
            run(*daemon.ctl("add", sqlite))
            push_batches(daemon, [f"binary={sqlite_id} time={now - 300 * n}" for n in range(288 * days)], records)
            time.sleep(2)  # for the roll-up
            return median(lambda: once(*daemon.ctl("export", "sqlite", "-o", "/dev/null")))

    def bat(key: str) -> Callable[[int], Cost]:
        return lambda maps: median(lambda: Cost(json.loads(run(bench.build / "bench/bat", maps))[key]))

    report("export {} traces of clang", 43_500, traces)
    report("push to {} binaries, and list them", 200, binaries)
    report("push {} label sets, and export them", 90, label_sets)
    day, month = history(1), history(30)
    row("export a day of five-minute pushes; a month", duration(day), duration(month),
        times(month.seconds / day.seconds))
    report("write a BAT of {} maps", 17_000, bat("write_seconds"))
    report("read a BAT of {} maps", 17_000, bat("read_seconds"))
