"""Compilers' profiles: beside llvm-profgen, through BAT, and over three releases of SQLite."""
import re
import shutil
import statistics
import sys
from pathlib import Path

from exports import TOOLS, compare
from measure import Bench, Cost, Daemon, duration, heading, median, once, row, run, timed
from quality import BOLT_FLAGS, RECORDING_S, case_of

RELEASES = ("sqlite-3.46", "sqlite-3.50", "sqlite-3.51")
CLANG = "clang-22 -O2 -g -fdebug-info-for-profiling -B/usr/lib/llvm-22/bin -fuse-ld=lld -Wl,-q,--build-id".split()
CLOCK_RUNS = 31


def build(bench: Bench, release: str, folder: str, *flags: str) -> Path:
    source, elf = case_of(bench, release).folder, bench.scratch / folder / "app"
    elf.parent.mkdir()
    run(*CLANG, *flags, f"-I{source}", source / "sqlite3.c", TOOLS / "workloads/sqlite_main.c", "-lm", "-o", elf)
    return elf


def use(profile: Path) -> list[str]:
    return [f"-fprofile-sample-use={profile}", "-mllvm", "-salvage-stale-profile"]


def workload(bench: Bench) -> Path:
    return bench.corpus / RELEASES[0] / "run"


def branches(bench: Bench, elf: Path, options: str = "") -> Path:
    """Every taken branch of a run, or with a period the stacks that hardware would sample."""
    output = elf.with_name(f"{elf.name}{options}.preagg".replace(",", "-"))
    run(workload(bench), "qemu-x86_64", "-plugin", f"{bench.corpus}/softlbr.so,preagg={output}{options}", elf)
    return output


def timer(bench: Bench, elf: Path) -> Path:
    output = elf.with_name(f"{elf.name}.data")
    repeat = f'while ((SECONDS < {RECORDING_S})); do "$@" >/dev/null; done'
    run("perf", "record", "-qN", "-e", "cpu-clock:u", "--user-regs", "-F", 20000, "-o", output, "--",
        "bash", "-c", repeat, "-", workload(bench), elf)
    return output


def bolt(elf: Path, profile: Path) -> Path:
    output = elf.with_name("app.bolt")
    run("llvm-bolt-22", elf, "-data", profile, "-o", output, "-enable-bat", *BOLT_FLAGS)
    return output


def convert(bench: Bench, elf: Path, recording: Path, form: str, *options: object) -> Path:
    output = elf.with_name(f"{elf.name}.{form}")
    run(bench.lbrctl, "convert", elf, "-p", recording, "--format", form, *options, "-o", output)
    return output


def as_text(profile: Path) -> str:
    return run("llvm-profdata-22", "merge", "--sample", "--text", profile, "-o", "-")


def beside_profgen(bench: Bench, name: str, elf: Path, traces: Path) -> None:
    want, got = bench.scratch / "want", bench.scratch / "got"
    theirs = timed("llvm-profgen-22", f"--binary={elf}", "--use-offset=0", f"--output={want}",
                   f"--unsymbolized-profile={convert(bench, elf, traces, 'llvm-profgen')}")

    def verdict() -> str:
        return bench.verdict(as_text(got) == as_text(want), "the same profile")

    ours = timed(bench.lbrctl, "convert", elf, "-p", traces, "--format", "llvm", "-o", got)
    compare(bench, f"{name}: convert", ours, theirs, verdict())
    with bench.daemon() as daemon:
        run(*daemon.ctl("push", "--binary", elf, traces))
        export = daemon.ctl("export", elf, "--format", "llvm", "-o", got)
        run(*export)
        compare(bench, f"{name}: export again", median(lambda: once(*export)), theirs, verdict())


def compilers(bench: Bench) -> None:
    heading("Profiles for LLVM", "Job", "lbrd", "llvm-profgen", "Faster", "Memory", "Output")
    elf = build(bench, RELEASES[0], "lines")
    exact = branches(bench, elf)
    beside_profgen(bench, "SQLite", elf, exact)
    python, traces = Path(shutil.copy("/usr/bin/python3.11d", bench.scratch)), bench.scratch / "traces"
    traces.write_text(run(sys.executable, TOOLS / "make-traces", python))
    beside_profgen(bench, python.name, python, traces)

    heading("Profiles for LLVM from a BOLTed SQLite", "Recording", "Similarity to the original's")
    bolted, want = bolt(elf, convert(bench, elf, exact, "fdata")), convert(bench, elf, exact, "llvm")
    for name, recording in (("every branch", branches(bench, bolted)),
                            ("branch stacks", branches(bench, bolted, ",period=503")),
                            ("timer", timer(bench, bolted))):
        got = convert(bench, bolted, recording, "llvm", "--original", elf)
        report = run("llvm-profdata-22", "overlap", "--sample", want, got)
        row(name, re.findall(r"profile similarity: (\S+)", report)[0])


def next_release(bench: Bench, daemon: Daemon, shipped: Path, release: str, kind: str) -> Path:
    """Built with nothing but what the last one recorded."""
    label = f"after={shipped.parent.name}"
    recording = timer(bench, shipped) if kind == "timer" else branches(bench, shipped, ",period=503")
    for_compiler, for_bolt = bench.scratch / "app.prof", bench.scratch / "app.fdata"
    run(*daemon.ctl("add", "--program", "app", shipped.with_name("app"), shipped))
    run(*daemon.ctl("push", "--binary", shipped, "-l", label, recording))
    run(*daemon.ctl("export", "--program", "app", "-l", label, "--format", "llvm", "-o", for_compiler))
    elf = build(bench, release, f"{kind}-{release}", *use(for_compiler))
    run(*daemon.ctl("export", "--program", "app", "-l", label, "--onto", elf, "-o", for_bolt))
    return bolt(elf, for_bolt)


def taken(bench: Bench, elf: Path) -> int:
    rows = map(str.split, branches(bench, elf).read_text().splitlines())
    return sum(int(words[3 if words[0] == "B" else 4]) for words in rows if words[0] in "BTR")


def loop(bench: Bench) -> None:
    plain = build(bench, RELEASES[-1], "plain")
    profile = convert(bench, plain, branches(bench, plain), "llvm")
    tuned = build(bench, RELEASES[-1], "fresh", *use(profile))
    fresh = bolt(tuned, convert(bench, tuned, branches(bench, tuned), "fdata"))
    programs = {"no profile": plain, "a fresh profile, without BOLT": tuned, "fresh profiles at both steps": fresh}
    first = build(bench, RELEASES[0], "first")
    first = bolt(first, convert(bench, first, branches(bench, first), "fdata"))
    for kind in ("branch stacks", "timer"):
        with bench.daemon() as daemon:
            shipped = first
            for release in RELEASES:
                shipped = next_release(bench, daemon, shipped, release, kind.split()[0])
        programs[f"the loop, from {kind}"] = shipped
    rounds = [[once(workload(bench), elf).seconds for elf in programs.values()] for _ in range(CLOCK_RUNS)]
    heading("SQLite 3.51, after three releases", "Built with", "Taken branches", "Over fresh profiles", "Run time")
    best = taken(bench, fresh)
    for (name, elf), seconds in zip(programs.items(), zip(*rounds)):
        count = taken(bench, elf)
        time = duration(Cost(statistics.median(seconds)))
        row(name, f"{count / 1e6:.2f}M", f"{100 * (count / best - 1):+.1f}%", time)
