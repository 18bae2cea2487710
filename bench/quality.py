"""How good a program llvm-bolt makes of lbrd's profiles, by tools/layout-score."""
import re
import resource
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import NamedTuple

from exports import TOOLS
from measure import Bench, described, heading, row, run, timed, times

PROGRAMS = ("sqlite", "lua", "index", "re2-2022", "zstd-1.5.7", "cmark", "sass", "python", "clang")
PAIRS = (("sqlite-3.46", "sqlite-3.51"), ("re2-2020", "re2-2022"), ("zstd-1.5.4", "zstd-1.5.7"),
         ("sqlite-3.46", "sqlite-renamed"), ("sqlite-3.50", "sqlite-3.51"), ("sqlite", "sqlite-3.46"),
         ("sqlite-arm64-3.46", "sqlite-arm64"))
BOLT_FLAGS = "-reorder-blocks=ext-tsp -reorder-functions=cdsort -split-functions -split-all-cold -split-eh".split()
# The corpus's two recordings of the timer, with the options of perf that they differ by.
FORMS = {"regs": ("--user-regs",), "timer": ()}
FORM_NAMES = {"regs": "registers", "timer": "addresses"}
GENERATIONS, RECORDING_S, CLOCK_RUNS = 3, 10, 12


@dataclass
class Case:
    folder: Path

    @property
    def elf(self) -> Path:
        """The twin with relocations if there is one, since llvm-bolt needs them to move functions."""
        twin = self.folder / f"{self.folder.name}.relocs"
        return twin if twin.exists() else self.folder / self.folder.name

    def recording(self, form: str) -> Path:
        if not (self.folder / f"{form}.data").exists():
            raise SystemExit(f"{self.folder} has no {form}.data: remove the folder, and run where perf is allowed")
        return self.folder / f"{form}.data"


class Result(NamedTuple):
    taken: int
    pages: int
    stale: int
    gain: float

    def __str__(self) -> str:
        return f"{self.gain:.1f}"


def case_of(bench: Bench, name: str) -> Case:
    run(TOOLS / "make-corpus", bench.corpus, name)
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


def sample_count(bench: Bench, case: Case, form: str) -> int:
    lines = convert(bench, "plain", case.elf, case.recording(form), "--format", "preagg").read_text().splitlines()
    return sum(int(line.split()[2]) for line in lines if line.startswith("S "))


def infer(bench: Bench, case: Case) -> list[Path]:
    return [convert(bench, form, case.elf, case.recording(form)) for form in FORMS]


def timer(bench: Bench) -> None:
    heading("Gain from timer samples", "Program", "Evidence", "Samples",
            "Taken branches: before, with branches, with samples", "Hot pages", "Gain", "Stale functions")
    for case in cases(bench, *PROGRAMS):
        before, best, *inferred = score(bench, case, *infer(bench, case))
        for form, result in zip(FORMS, inferred):
            row(case.folder.name, FORM_NAMES[form], f"{sample_count(bench, case, form):,}",
                ", ".join(f"{each.taken / 1e6:.2f}M" for each in (before, best, result)),
                ", ".join(str(each.pages) for each in (before, best, result)), result, staleness(bench, result))


def thinned(bench: Bench, case: Case, form: str, divisor: int) -> Path:
    run(TOOLS / "thin-recording", case.recording(form), divisor, bench.scratch / "part.data")
    return convert(bench, f"part{divisor}", case.elf, bench.scratch / "part.data")


def thin(bench: Bench) -> None:
    heading("Gain from fewer samples", "Program", "Evidence", "A tenth", "A hundredth", "Stale functions")
    for case, form in product(cases(bench, *PROGRAMS), FORMS):
        results = score(bench, case, thinned(bench, case, form, 10), thinned(bench, case, form, 100))[2:]
        row(case.folder.name, FORM_NAMES[form], *results, staleness(bench, *results))


def workload(bench: Bench) -> None:
    heading("Gain on another workload than the profiled one", "Program", "From branches",
            *(f"From {name}" for name in FORM_NAMES.values()))
    for case in cases(bench, "sqlite", "lua", "zstd-1.5.7"):
        row(case.folder.name, *score(bench, case, case.folder / "exact.fdata", *infer(bench, case), workload="2")[2:])


def generations(bench: Bench) -> None:
    heading("Gain of generations, each profiled from the one before", "Program", "Evidence",
            *map(str, range(1, GENERATIONS + 1)), "Stale functions")
    for case, form in product(cases(bench, "sqlite", "lua", "re2-2022", "zstd-1.5.7", "python"), FORMS):
        profiles = [convert(bench, "generation0", case.elf, case.recording(form))]
        recording = bench.scratch / "timer.data"
        while len(profiles) < GENERATIONS:
            bolted = optimize(case, profiles[-1], bench.scratch / "bolted", "-enable-bat")
            run("perf", "record", "-qN", "-e", "cpu-clock:u", "-F", 20000, *FORMS[form], "-o", recording, "--", "bash",
                "-ec", f'while ((SECONDS < {RECORDING_S})); do "$@"; done >/dev/null', "-", case.folder / "run", bolted)
            profiles.append(convert(bench, f"generation{len(profiles)}", bolted, recording))
        results = score(bench, case, *profiles)[2:]
        row(case.folder.name, FORM_NAMES[form], *results, staleness(bench, *results))


def carried(bench: Bench) -> None:
    heading("Gain of carried profiles", "Old", "New", "BOLT, from branches", "lbrd, from branches",
            *(f"lbrd, from {name}" for name in FORM_NAMES.values()), "Stale functions")
    for old_name, new_name in filter(lambda pair: bench.wants(*pair), PAIRS):
        old, new, yaml = case_of(bench, old_name), case_of(bench, new_name), bench.scratch / "old.yaml"
        recordings = [old.folder / "exact.preagg"]
        if (old.folder / "timer.data").exists():
            recordings += map(old.recording, FORMS)
        run("perf2bolt-22", old.elf, "-pa", "-p", recordings[0], "-profile-format=yaml", "-o", yaml)
        ours = [convert(bench, file.stem, old.elf, file, "--onto", new.elf) for file in recordings]
        theirs, *results = score(bench, new, f"{yaml} -infer-stale-profile", *ours)[2:]
        row(old_name, new_name, theirs, *[*results, "", ""][:3], staleness(bench, *results))


def cpu_seconds(*command: object) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    run(*command)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def clock(bench: Bench) -> None:
    for case in cases(bench, "clang"):
        heading("From clang's timer recording to a profile", "Evidence", "lbrd, which infers", "perf2bolt", "Faster")
        for form, name in FORM_NAMES.items():
            ours = timed(bench.lbrctl, "convert", case.elf, "-p", case.recording(form), "-o", bench.scratch / form)
            theirs = timed("perf2bolt-22", case.elf, "-ba", "-p", case.recording(form), "-o", bench.scratch / "plain")
            row(name, described(ours), described(theirs), times(theirs.seconds / ours.seconds))
        builds = [case.elf, optimize(case, case.folder / "exact.fdata", bench.scratch / "with-branches"),
                  *(optimize(case, bench.scratch / form, bench.scratch / f"with-{form}") for form in FORMS)]
        rounds = [[cpu_seconds(case.folder / "run", build) for build in builds] for _ in range(CLOCK_RUNS)]
        before, best, *inferred = (statistics.median(each[i] for each in rounds) for i in range(len(builds)))
        heading("clang's CPU time", "Evidence", "Without BOLT", "With branches", "With samples", "Gain")
        for name, got in zip(FORM_NAMES.values(), inferred):
            gain = 100 * (before - got) / (before - best)
            row(name, *(f"{each:.3f} s" for each in (before, best, got)), f"{gain:.0f}")


PARTS: dict[str, Callable[[Bench], None]] = {
    part.__name__: part for part in (timer, thin, workload, generations, carried, clock)
}


def everything(bench: Bench) -> None:
    for part in PARTS.values():
        part(bench)
