"""From traces to a profile, beside perf2bolt."""
import filecmp
import itertools
import shutil
import sys
from pathlib import Path

from measure import Bench, Cost, Daemon, described, duration, heading, median, once, row, run, timed, times

TOOLS = Path(__file__).resolve().parent.parent / "tools"
CORPUS = ("clang/clang", "clang-bat/clang-bat", "python/python.relocs", "sqlite/sqlite", "sqlite-arm64/sqlite-arm64")


def peer(elf: Path, profile: Path, output: Path, *flags: str) -> Cost:
    kind = "-ignore-build-id" if profile.suffix == ".data" else "-pa"
    return timed("perf2bolt-22", elf, "-strict=0", kind, "-p", profile, "-o", output, *flags)


def agreement(bench: Bench, want: Path, got: Path) -> str:
    """lbrd also analyses functions that the peer gives up on, so it may write more."""
    if filecmp.cmp(want, got, shallow=False):
        return "same bytes"
    wanted, lines = set(want.read_bytes().splitlines()), set(got.read_bytes().splitlines())
    return bench.verdict(wanted <= lines, f"all of the peer's lines, and {len(lines - wanted):,} more")


def compare(bench: Bench, job: str, ours: Cost, theirs: Cost, verdict: str) -> None:
    memory = f"1/{theirs.megabytes / ours.megabytes:.1f}" if ours.megabytes else ""
    row(job, described(ours), described(theirs), times(theirs.seconds / ours.seconds), memory, verdict)


def first_export(daemon: Daemon, name: str, output: Path, has_analysis: bool) -> Cost:
    """Without the analysis that the daemon saves, it is the first export of that binary ever."""
    daemon.restart()
    if not has_analysis:
        shutil.rmtree(daemon.dir / "analysis", ignore_errors=True)
    return Cost(once(*daemon.ctl("export", name, "-o", output)).seconds, daemon.peak_megabytes())


def one_binary(bench: Bench, elf: Path, profile: Path) -> Cost:
    want, got = bench.scratch / "want", bench.scratch / "got"
    theirs = peer(elf, profile, want)
    ours = timed(bench.lbrctl, "convert", elf, "-p", profile, "-o", got)
    compare(bench, f"{elf.name}: convert", ours, theirs, agreement(bench, want, got))
    with bench.daemon() as daemon:
        run(*daemon.ctl("push", "--binary", elf, profile))
        for job, has_analysis in (("first export ever", False), ("first export after a restart", True)):
            ours = median(lambda: first_export(daemon, elf.name, got, has_analysis))
            compare(bench, f"{elf.name}: {job}", ours, theirs, agreement(bench, want, got))
    return theirs


def repeated(bench: Bench, elf: Path, theirs: Cost) -> None:
    """Each export follows a new batch, so no answer can be kept."""
    got, want = bench.scratch / "got", bench.scratch / "want"
    exact, sampled = elf.with_name("exact.preagg"), elf.with_name("sampled.preagg")
    batches = [exact]

    def after_batch(*command: object) -> Cost:
        run(*daemon.ctl("push", "--binary", elf, sampled))
        batches.append(sampled)
        got.unlink(missing_ok=True)
        return once(*command)

    with bench.daemon() as daemon:
        run(*daemon.ctl("push", "--binary", elf, exact))
        run(*daemon.ctl("export", elf.name, "-o", got))
        for client, command in (
            ("lbrctl", daemon.ctl("export", elf.name, "-o", got)),
            ("curl", daemon.curl(f"/v1/binaries/{elf.name}/profile", got)),
        ):
            ours = median(lambda: after_batch(*command))
            run(bench.lbrctl, "convert", elf, *itertools.chain(*(("-p", path) for path in batches)), "-o", want)
            verdict = bench.verdict(filecmp.cmp(want, got, shallow=False), "same bytes as convert")
            compare(bench, f"{elf.name}: repeated export, {client}", ours, theirs, verdict)

    def copy() -> Cost:
        got.unlink()
        return once("dd", f"if={want}", f"of={got}", "bs=256K")

    row(f"{elf.name}: copying the output", duration(median(copy)), "", "", "", "the physical limit")


def exports(bench: Bench, untuned: list[Path]) -> None:
    heading("Exports", "Job", "lbrd", "perf2bolt", "Faster", "Memory", "Output")
    for elf in map(bench.corpus.joinpath, CORPUS):
        theirs = one_binary(bench, elf, elf.with_name("exact.preagg"))
        if elf.name in ("clang", "clang-bat", "sqlite"):
            repeated(bench, elf, theirs)
    for elf in untuned:
        profile = bench.scratch / "made-up.preagg"
        profile.write_text(run(sys.executable, TOOLS / "make-traces", elf))
        one_binary(bench, elf.resolve(), profile)


def recordings(bench: Bench) -> None:
    heading("Recordings", "Job", "lbrd", "perf2bolt", "Faster", "Memory", "Output")
    want, got = bench.scratch / "want", bench.scratch / "got"
    for name in ("sqlite", "clang"):
        elf, data = bench.corpus / name / name, bench.corpus / name / "perf.data"
        theirs = peer(elf, data, want)
        convert = f"'{bench.lbrctl}' convert '{elf}' -p - -o '{got}'"
        for job, command in (
            ("perf.data", (bench.lbrctl, "convert", elf, "-p", data, "-o", got)),
            ("perf.data on a pipe", ("sh", "-c", f"cat '{data}' | {convert}")),
        ):
            compare(bench, f"{name}: convert {job}", timed(*command), theirs, agreement(bench, want, got))
        with bench.daemon() as daemon:
            run(*daemon.ctl("add", elf))
            compare(bench, f"{name}: push perf.data", timed(*daemon.ctl("push", "--binary", elf, data)), theirs, "")


def carrying(bench: Bench) -> None:
    heading("Onto a new build", "Job", "lbrd", "perf2bolt, then llvm-bolt", "Faster", "Memory", "Output")
    yaml, got = bench.scratch / "old.yaml", bench.scratch / "got"
    for old_name, new_name in (("sqlite-3.46", "sqlite-renamed"), ("clang", "clang-changed")):
        old, new = bench.corpus / old_name / old_name, bench.corpus / new_name / new_name
        profile = old.with_name("exact.preagg")
        steps = [
            peer(old, profile, yaml, "-profile-format=yaml"),
            timed("llvm-bolt-22", new, "-data", yaml, "-infer-stale-profile", "-lite", "-o", "/dev/null"),
        ]
        theirs = Cost(sum(step.seconds for step in steps), max(step.megabytes for step in steps))
        ours = timed(bench.lbrctl, "convert", old, "-p", profile, "--onto", new, "-o", got)
        is_fresh = "have invalid" not in run("llvm-bolt-22", new, "-data", got, "-o", "/dev/null")
        compare(bench, f"{old_name} onto {new_name}", ours, theirs, bench.verdict(is_fresh, "free of stale functions"))
