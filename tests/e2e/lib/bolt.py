"""The judges, perf2bolt and llvm-bolt, and a reader for the fdata that they write and take."""
import re
import tempfile
from pathlib import Path
from typing import NamedTuple

from lib.harness import as_bytes, run

OPTIMIZE = ("-reorder-blocks=ext-tsp", "-reorder-functions=cdsort", "-split-functions", "-split-all-cold", "-split-eh")

FIELD = re.compile(r"(?:\\.|[^ \\])+")


class Location(NamedTuple):
    name: str
    offset: int


class Counts(NamedTuple):
    count: int
    mispredicts: int


class Fdata:
    """Parsed fdata. `branches` maps (source, target) locations to Counts, `samples` maps a location
    to its count, and `headers` holds lines such as "boltedcollection". Names are unescaped."""

    def __init__(self, data):
        self.headers, self.branches, self.samples = [], {}, {}
        for line in as_bytes(data).decode(errors="surrogateescape").split("\n")[:-1]:
            fields = [re.sub(r"\\(.)", r"\1", field) for field in FIELD.findall(line)]
            if not line[0].isdigit():
                self.headers.append(line)
                continue
            source = Location(fields[1], int(fields[2], 16))
            if len(fields) == 4:
                self.samples[source] = self.samples.get(source, 0) + int(fields[3])
                continue
            edge = source, Location(fields[4], int(fields[5], 16))
            before = self.branches.get(edge, Counts(0, 0))
            self.branches[edge] = Counts(before.count + int(fields[7]), before.mispredicts + int(fields[6]))

    def total(self):
        return sum(counts.count for counts in self.branches.values()) + sum(self.samples.values())

    def functions(self):
        locations = [*self.samples, *(end for edge in self.branches for end in edge)]
        return {location.name for location in locations} - {"[unknown]"}


def perf2bolt(elf, profile, *flags):
    """The bytes that perf2bolt makes of pre-aggregated text or a perf.data file."""
    with open(profile, "rb") as file:
        kind = "-ignore-build-id" if file.read(8) == b"PERFILE2" else "-pa"
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "output")
        run("perf2bolt-22", elf, "-strict=0", kind, "-p", profile, "-o", output, *flags)
        return output.read_bytes()


class Verdict(NamedTuple):
    profiled: int  # functions with a profile
    stale: int  # functions whose profile llvm-bolt discards
    log: str


def llvm_bolt(elf, profile, *flags, output="/dev/null"):
    """Gives llvm-bolt a profile, as a path or as bytes. Pass *OPTIMIZE to have it used."""
    with tempfile.TemporaryDirectory() as scratch:
        data = Path(scratch, "profile")
        data.write_bytes(profile if isinstance(profile, bytes) else Path(profile).read_bytes())
        result = run("llvm-bolt-22", elf, "-data", data, "-o", output, *flags)
    log = result.stdout.decode(errors="replace") + result.stderr
    profiled = re.search(r"(\d+) out of \d+ functions in the binary", log)
    stale = re.search(r"(\d+) \(\S+ of all profiled\) functions? have invalid", log)
    return Verdict(int(profiled[1]), int(stale[1]) if stale else 0, log)


def yaml_functions(text):
    """Each function's values, whatever the spacing, wrapping and quoting."""
    bodies = re.sub(r"[\s'\"]", "", text.decode()).removesuffix("...").split("functions:-name:")[1].split("-name:")
    return {body.split("fid:")[0]: body for body in bodies}
