"""How good a program llvm-bolt makes of lbrd's profiles, by tools/layout-score."""
import random
import re
import resource
import statistics
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from exports import TOOLS
from measure import Bench, described, heading, row, run, timed, times

PROGRAMS = ("sqlite", "lua", "index", "re2-2022", "zstd-1.5.7", "cmark", "sass", "python", "clang")
PAIRS = (("sqlite-3.46", "sqlite-3.51"), ("re2-2020", "re2-2022"), ("zstd-1.5.4", "zstd-1.5.7"),
         ("sqlite-3.46", "sqlite-renamed"), ("sqlite-3.50", "sqlite-3.51"), ("sqlite", "sqlite-3.46"),
         ("sqlite-arm64-3.46", "sqlite-arm64"))
BOLT_FLAGS = "-reorder-blocks=ext-tsp -reorder-functions=cdsort -split-functions -split-all-cold -split-eh".split()
GENERATIONS, RECORDING_S, CLOCK_RUNS = 3, 10, 12


@dataclass
class Case:
    folder: Path

    @property
    def elf(self) -> Path:
        """The twin with relocations if there is one, since llvm-bolt needs them to move functions."""
        twin = self.folder / f"{self.folder.name}.relocs"
        return twin if twin.exists() else self.folder / self.folder.name

    @property
    def timer(self) -> Path:
        if not (self.folder / "timer.data").exists():
            raise SystemExit(f"{self.folder} has no timer.data: remove the folder, and run where perf is allowed")
        return self.folder / "timer.data"


class Result(NamedTuple):
    taken: int
    pages: int
    stale: int
    gain: float

    def __str__(self) -> str:
        return f"{self.gain:.1f}"


def case_of(bench: Bench, name: str) -> Case:
    run("env", f"LBRCTL={bench.lbrctl}", TOOLS / "make-corpus", bench.corpus, name)
    return Case(bench.corpus / name)


def cases(bench: Bench, *names: str) -> list[Case]:
    return [case_of(bench, name) for name in names if bench.wants(name)]


def score(bench: Bench, case: Case, *profiles: object, workload: str = "") -> list[Result]:
    """Of the program without BOLT, with a fresh branch profile, and with each of the profiles."""
    text = run(TOOLS / "layout-score", "--plugin", bench.corpus / "softlbr.so", "--cache", bench.corpus / "scores",
               "--run", case.folder / f"run{workload}", case.elf, case.folder / f"exact{workload}.fdata", *profiles)
    counts = [list(map(int, line)) for line in re.findall(r"(\d+) taken +(\d+) pages +(\d+) stale", text)]
    before, best = counts[0][0], counts[1][0]
    return [Result(taken, pages, stale, 100 * (before - taken) / (before - best)) for taken, pages, stale in counts]


def convert(bench: Bench, output: str, elf: Path, recording: Path, *options: object) -> Path:
    run(bench.lbrctl, "convert", elf, "-p", recording, *options, "-o", bench.scratch / output)
    return bench.scratch / output


def optimize(case: Case, profile: Path, output: Path, *flags: str) -> Path:
    run("llvm-bolt-22", case.elf, "-data", profile, "-o", output, *BOLT_FLAGS, *flags)
    return output


def staleness(bench: Bench, *results: Result) -> str:
    return bench.verdict(not any(result.stale for result in results), "none")


def samples(case: Case) -> Counter[str]:
    lines = map(str.split, case.timer.with_suffix(".preagg").read_text().splitlines())
    return Counter({words[1]: int(words[2]) for words in lines if words[0] == "S"})


def timer(bench: Bench) -> None:
    heading("Gain from timer samples", "Program", "Samples", "Taken branches: before, with branches, with samples",
            "Hot pages", "Gain", "Stale functions")
    for case in cases(bench, *PROGRAMS):
        results = score(bench, case, convert(bench, "inferred", case.elf, case.timer))
        row(case.folder.name, f"{samples(case).total():,}", ", ".join(f"{each.taken / 1e6:.2f}M" for each in results),
            ", ".join(str(each.pages) for each in results), results[-1], staleness(bench, results[-1]))


def thinned(bench: Bench, case: Case, divisor: int) -> Path:
    """A profile from a random part of the samples."""
    everything, part = samples(case), bench.scratch / "part.preagg"
    drawn = random.Random(1).sample(list(everything), everything.total() // divisor, counts=list(everything.values()))
    part.write_text("E cpu-clock:u\n" + "".join(f"S {place} {count}\n" for place, count in Counter(drawn).items()))
    return convert(bench, f"part{divisor}", case.elf, part)


def thin(bench: Bench) -> None:
    heading("Gain from fewer samples", "Program", "A tenth", "A hundredth", "Stale functions")
    for case in cases(bench, *PROGRAMS):
        results = score(bench, case, thinned(bench, case, 10), thinned(bench, case, 100))[2:]
        row(case.folder.name, *results, staleness(bench, *results))


def workload(bench: Bench) -> None:
    heading("Gain on another workload than the profiled one", "Program", "From branches", "From samples")
    for case in cases(bench, "sqlite", "lua", "zstd-1.5.7"):
        inferred = convert(bench, "inferred", case.elf, case.timer)
        row(case.folder.name, *score(bench, case, case.folder / "exact.fdata", inferred, workload="2")[2:])


def generations(bench: Bench) -> None:
    heading("Gain of generations, each profiled from the one before", "Program",
            *map(str, range(1, GENERATIONS + 1)), "Stale functions")
    for case in cases(bench, "sqlite", "lua", "re2-2022", "zstd-1.5.7", "python"):
        profiles, recording = [convert(bench, "generation0", case.elf, case.timer)], bench.scratch / "timer.data"
        while len(profiles) < GENERATIONS:
            bolted = optimize(case, profiles[-1], bench.scratch / "bolted", "-enable-bat")
            run("perf", "record", "-qN", "-e", "cpu-clock:u", "-F", 20000, "-o", recording, "--", "bash", "-ec",
                f'while ((SECONDS < {RECORDING_S})); do "$@"; done >/dev/null', "-", case.folder / "run", bolted)
            profiles.append(convert(bench, f"generation{len(profiles)}", bolted, recording))
        results = score(bench, case, *profiles)[2:]
        row(case.folder.name, *results, staleness(bench, *results))


def carried(bench: Bench) -> None:
    heading("Gain of carried profiles", "Old", "New", "BOLT, from branches", "lbrd, from branches",
            "lbrd, from samples", "Stale functions")
    for old_name, new_name in filter(lambda pair: bench.wants(*pair), PAIRS):
        old, new, yaml = case_of(bench, old_name), case_of(bench, new_name), bench.scratch / "old.yaml"
        recordings = [file for name in ("exact.preagg", "timer.data") if (file := old.folder / name).exists()]
        run("perf2bolt-22", old.elf, "-pa", "-p", recordings[0], "-profile-format=yaml", "-o", yaml)
        ours = [convert(bench, file.stem, old.elf, file, "--onto", new.elf) for file in recordings]
        theirs, *results = score(bench, new, f"{yaml} -infer-stale-profile", *ours)[2:]
        row(old_name, new_name, theirs, *[*results, ""][:2], staleness(bench, *results))


def cpu_seconds(*command: object) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    run(*command)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def clock(bench: Bench) -> None:
    for case in cases(bench, "clang"):
        inferred = bench.scratch / "inferred"
        ours = timed(bench.lbrctl, "convert", case.elf, "-p", case.timer, "-o", inferred)
        theirs = timed("perf2bolt-22", case.elf, "-ba", "-p", case.timer, "-o", bench.scratch / "plain")
        heading("From clang's timer recording to a profile", "lbrd, which infers", "perf2bolt", "Faster")
        row(described(ours), described(theirs), times(theirs.seconds / ours.seconds))
        builds = [case.elf, optimize(case, case.folder / "exact.fdata", bench.scratch / "with-branches"),
                  optimize(case, inferred, bench.scratch / "with-samples")]
        rounds = [[cpu_seconds(case.folder / "run", build) for build in builds] for _ in range(CLOCK_RUNS)]
        before, best, got = (statistics.median(each[i] for each in rounds) for i in range(len(builds)))
        heading("clang's CPU time", "Without BOLT", "With branches", "With samples", "Gain")
        row(f"{before:.3f} s", f"{best:.3f} s", f"{got:.3f} s", f"{100 * (before - got) / (before - best):.0f}")


PARTS: dict[str, Callable[[Bench], None]] = {
    part.__name__: part for part in (timer, thin, workload, generations, carried, clock)
}


def everything(bench: Bench) -> None:
    for part in PARTS.values():
        part(bench)
