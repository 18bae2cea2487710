"""Exports of a whole fleet: how good a blend is, and what a year of builds costs."""
import socket
from collections import Counter
from itertools import product
from pathlib import Path

from measure import Bench, Daemon, heading, row, run
from quality import Case, case_of, cases, optimize, score, staleness

DAYS = 365
BLENDS: dict[str, list[str]] = {
    "Samples": ["samples"], "Branches": ["branches"], "A variant's": ["variant"],
    "All three": ["samples", "branches", "variant"], "All, with strays": [],
    "Samples, with strays": ["samples", "stray"], "A variant's, with strays": ["variant", "stray"],
}
PARTS = 3
SELECTIONS: dict[str, list[str]] = {"one build": ["--since=12h"], "all": [], "all, without fading": ["--half-life=off"]}


def push_fleet(bench: Bench, daemon: Daemon, case: Case) -> None:
    variant = optimize(case, case.folder / "exact.fdata", bench.scratch / "variant", "-enable-bat")
    branches, strays = bench.scratch / "variant.preagg", bench.scratch / "strays.preagg"
    run("sh", "-c", '"$@" >/dev/null', "-", case.folder / "run", "qemu-x86_64", "-plugin",
        f"{bench.corpus}/softlbr.so,preagg={branches},period=503", variant)
    lines = (case.folder / "exact.preagg").read_text().splitlines(keepends=True)
    strays.write_text("".join([line for line in lines if line.startswith("T ") and line.endswith(" 1\n")][:3]))
    recordings = {"samples": case.recording("timer"), "branches": case.folder / "sampled.preagg",
                  "variant": branches, "stray": strays}
    for kind, recording in recordings.items():
        elf = variant if kind == "variant" else case.elf
        run(*daemon.ctl("push", "--binary", elf, "-l", f"kind={kind}", recording))


def blend(bench: Bench) -> None:
    heading("Gain of a blend, and of its parts", "Program", *BLENDS, "Stale functions in blends")
    for case in cases(bench, "sqlite", "lua", "zstd-1.5.7"):
        profiles = [bench.scratch / f"blend{number}" for number in range(len(BLENDS))]
        with bench.daemon() as daemon:
            push_fleet(bench, daemon, case)
            for profile, kinds in zip(profiles, BLENDS.values()):
                run(*daemon.ctl("export", case.elf, *(f"-lkind={kind}" for kind in kinds), "-o", profile))
        results = score(bench, case, *profiles)[2:]
        row(case.folder.name, *results, staleness(bench, *results[PARTS:]))


def push_timed(daemon: Daemon, elf: Path, records: Path, seconds: int, label: str) -> None:
    binary = run(*daemon.ctl("add", elf)).split()[0]
    with socket.socket(socket.AF_UNIX) as ingest:
        ingest.connect(str(daemon.dir / "ingest.sock"))
        begin = f"BEGIN binary={binary} cpu={seconds * 10**9} label.{label}"
        ingest.sendall(f"{begin}\n{records.read_text()}END\n".encode())
        if not ingest.recv(4096).startswith(b"OK"):
            raise SystemExit(f"the daemon refused {records}")


def function_shares(bench: Bench, daemon: Daemon, elf: Path, selector: str) -> dict[str, float]:
    run(*daemon.ctl("export", "--onto", elf, "-l", selector, "-o", bench.scratch / "part"))
    counts = Counter[str]()
    for words in map(str.split, (bench.scratch / "part").read_text().splitlines()):
        if len(words) == 8:
            counts[words[1]] += int(words[7])
    total = counts.total()
    return {name: count / total for name, count in counts.items()}


def share_of(first: dict[str, float], second: dict[str, float], both: dict[str, float]) -> float:
    """How much of `first` a mix of the two needs to come closest to `both`."""
    steps = [(first.get(name, 0) - second.get(name, 0), both.get(name, 0) - second.get(name, 0)) for name in both]
    return sum(whole * part for whole, part in steps) / sum(whole * whole for whole, _ in steps)


def shares(bench: Bench) -> None:
    heading("Two workloads of sqlite", "Nine tenths of the CPU time", "One tenth", "The first's share of the edges")
    plain, bolted = case_of(bench, "sqlite").folder, case_of(bench, "sqlite-bat").folder
    workloads = ({"samples": plain / "timer.preagg", "branches": plain / "sampled.preagg",
                  "a variant's samples": bolted / "timer.preagg", "a variant's branches": bolted / "sampled.preagg"},
                 {"branches": plain / "exact2.preagg", "a variant's branches": bolted / "exact2.preagg"})
    for heavy, light in (workloads, workloads[::-1]):
        for kinds in product(heavy, light):
            with bench.daemon() as daemon:
                for records, seconds in ((heavy[kinds[0]], 9), (light[kinds[1]], 1)):
                    push_timed(daemon, records.parent / records.parent.name, records, seconds, f"s={seconds}")
                parts = [function_shares(bench, daemon, plain / "sqlite", term) for term in ("s=9", "s=1", "s!=0")]
            row(*kinds, f"{100 * share_of(*parts):.1f}%")


def rebuild(bench: Bench, elf: Path, number: int) -> Path:
    """The same code under another build-id."""
    build_id, copy = bytes.fromhex(run(bench.lbrctl, "id", elf).split()[0]), bench.scratch / "server"
    copy.write_bytes(elf.read_bytes().replace(build_id, number.to_bytes(4, "big") + build_id[4:]))
    return copy


def year(bench: Bench) -> None:
    heading(f"--onto with {DAYS} daily builds of python", "Selection", "The daemon's CPU time", "Its peak memory")
    folder = case_of(bench, "python").folder
    with bench.daemon() as daemon:
        for age in range(DAYS):
            run(*daemon.ctl("push", "--binary", rebuild(bench, folder / "python", age + 1), "--time", f"{age}d",
                            folder / "sampled.preagg"))
        target = rebuild(bench, folder / "python", 0)
        run(*daemon.ctl("add", target))
        for title, options in SELECTIONS.items():
            daemon.restart()
            before = daemon.cpu_seconds()
            run(*daemon.ctl("export", "--onto", target, *options, "-o", bench.scratch / "carried"))
            row(title, f"{daemon.cpu_seconds() - before:.1f} s", f"{daemon.peak_megabytes():.0f} MB")
