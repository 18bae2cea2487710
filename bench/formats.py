"""Every other format, view and command."""
import filecmp
import json
from pathlib import Path
from urllib.parse import quote

from exports import compare, peer
from measure import Bench, Command, Cost, Daemon, duration, heading, median, once, row, run, timed

FORMATS = ("fdata", "preagg", "llvm-profgen", "autofdo", "call-graph", "symbol-order")
SIZES = ("sqlite", "clang")


def commands(daemon: Daemon, elf: Path, out: Path) -> dict[str, Command]:
    name = elf.name
    run(*daemon.ctl("top", name, "--json", "-n", 1, "-o", out))
    hottest = json.loads(out.read_text())[0]["symbol"]
    return {f"export {form}": daemon.ctl("export", name, "--format", form, "-o", out) for form in FORMATS} | {
        "top": daemon.ctl("top", name),
        "annotate": daemon.ctl("annotate", name, hottest),
        "heatmap": daemon.ctl("heatmap", name, "--format", "svg", "-o", out),
        "diff": daemon.ctl("diff", name, "-l", "run=sampled", "--base-label", "run=exact"),
        "report": daemon.ctl("report", name, "-o", out),
        "front page": daemon.curl("/", out),
        "binary's page": daemon.curl(f"/binaries/{name}", out),
        "code page": daemon.curl(f"/binaries/{name}/code?function={quote(hottest)}", out),
        "list": daemon.ctl("list"),
        "status": daemon.ctl("status"),
        "check": daemon.ctl("check"),
        "backup": daemon.ctl("backup", "-o", out),
    }


def first_and_again(daemon: Daemon, command: Command) -> tuple[Cost, ...]:
    def first() -> Cost:
        daemon.restart()
        return once(*command)

    return median(first), median(lambda: once(*command))


def formats(bench: Bench) -> None:
    out = bench.scratch / "got"
    results = []
    for name in SIZES:
        elf = bench.corpus / name / name
        with bench.daemon() as daemon:
            costs: dict[str, tuple[Cost, ...]] = {"add": (once(*daemon.ctl("add", elf)),)}
            for kind in ("exact", "sampled"):
                run(*daemon.ctl("push", "--binary", elf, "-l", f"run={kind}", elf.with_name(f"{kind}.preagg")))
            costs |= {job: first_and_again(daemon, command) for job, command in commands(daemon, elf, out).items()}
            costs["forget"] = (once(*daemon.ctl("forget", name)),)
        costs["id"] = (timed(bench.lbrctl, "id", elf),)
        for form in FORMATS:
            convert = ("convert", elf, "-p", elf.with_name("exact.preagg"), "--format", form, "-o", out)
            costs[f"convert {form}"] = (timed(bench.lbrctl, *convert),)
        results.append(costs)
    heading("Commands", "Command", *(f"{name}: first, again" for name in SIZES))
    for job in results[0]:
        row(job, *(", ".join(map(duration, costs[job])) for costs in results))


def with_peers(bench: Bench) -> None:
    heading("Other outputs that have a peer", "Job", "lbrd", "Peer", "Faster", "Memory", "Output")
    want, got = bench.scratch / "want", bench.scratch / "got"
    for name in SIZES:
        elf = bench.corpus / name / name
        profile = elf.with_name("exact.preagg")
        theirs = timed("llvm-bolt-heatmap-22", elf, "--pa", "-p", profile, "-o", want)
        with bench.daemon() as daemon:
            run(*daemon.ctl("push", "--binary", elf, profile))

            def first() -> Cost:
                daemon.restart()
                seconds = once(*daemon.ctl("heatmap", name, "--format", "csv", "-o", got)).seconds
                return Cost(seconds, daemon.peak_megabytes())

            ours = median(first)
        verdict = bench.verdict(filecmp.cmp(f"{want}.csv", got, shallow=False), "same bytes")
        compare(bench, f"{name}: first heat map", ours, theirs, verdict)
    for name in SIZES:
        elf = bench.corpus / f"{name}-bat" / f"{name}-bat"
        profile = elf.with_name("exact.preagg")
        theirs = peer(elf, profile, want, "-profile-format=yaml")
        ours = timed(bench.lbrctl, "convert", elf, "-p", profile, "--format", "yaml", "-o", got)
        compare(bench, f"{elf.name}: convert yaml", ours, theirs, "")
