"""Every other format, view and command."""
import filecmp
import json
from pathlib import Path

from exports import compare, peer
from measure import Bench, Cost, Daemon, duration, heading, median, once, row, run, timed, times

FORMATS = ("fdata", "preagg", "llvm-profgen", "autofdo", "call-graph", "symbol-order")
SIZES = ("sqlite", "clang")


def warm(*command: object) -> Cost:
    run(*command)
    return median(lambda: once(*command))


def commands(daemon: Daemon, elf: Path, out: Path) -> dict[str, Cost]:
    name = elf.name
    run(*daemon.ctl("top", name, "--json", "-n", 1, "-o", out))
    hottest = json.loads(out.read_text())
    binary_id = run(*daemon.ctl("id", elf)).split()[0]
    jobs = {f"export {form}": daemon.ctl("export", name, "--format", form, "-o", out) for form in FORMATS}
    jobs |= {
        "top": daemon.ctl("top", name),
        "annotate": daemon.ctl("annotate", name, hottest["functions"][0]["symbol"]),
        "heatmap": daemon.ctl("heatmap", name, "--format", "svg", "-o", out),
        "diff": daemon.ctl("diff", name, "-l", "run=sampled", "--base-label", "run=exact"),
        "report": daemon.ctl("report", name, "-o", out),
        "front page": daemon.curl("/", out),
        "binary's page": daemon.curl(f"/binaries/{binary_id}", out),
        "list": daemon.ctl("list"),
        "status": daemon.ctl("status"),
        "check": daemon.ctl("check"),
        "backup": daemon.ctl("backup", "-o", out),
    }
    return {job: warm(*command) for job, command in jobs.items()}


def formats(bench: Bench) -> None:
    out = bench.scratch / "got"
    results = []
    for name in SIZES:
        elf = bench.corpus / name / name
        with bench.daemon() as daemon:
            for kind in ("exact", "sampled"):
                run(*daemon.ctl("push", "--binary", elf, "-l", f"run={kind}", elf.with_name(f"{kind}.preagg")))
            costs = commands(daemon, elf, out)
            costs["id"] = warm(bench.lbrctl, "id", elf)
            costs["forget"] = once(*daemon.ctl("forget", name))
            costs["add"] = once(*daemon.ctl("add", elf))
        for form in FORMATS:
            convert = ("convert", elf, "-p", elf.with_name("exact.preagg"), "--format", form, "-o", out)
            costs[f"convert {form}"] = warm(bench.lbrctl, *convert)
        results.append(costs)
    heading("Commands, on a warm daemon", "Command", *SIZES, "Of clang's fdata export")
    for job, cost in results[-1].items():
        share = times(cost.seconds / results[-1]["export fdata"].seconds)
        row(job, *(duration(costs[job]) for costs in results), share)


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
