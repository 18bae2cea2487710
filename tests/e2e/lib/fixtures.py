"""Real programs with real profiles, each made on first use and kept.

    program = fixtures.machine("clang-22", "-O1", "-no-pie")
    program.elf, program.exact, program.sampled, program.perf_data      paths
    program.answer(program.exact)                                       perf2bolt's fdata, as bytes
    program.bolted()                                                    the same after llvm-bolt, with BAT

Tests only read these files. They are kept by the hash of their recipe, in LBRD_FIXTURES (default:
tests/fixtures in the build directory), which any number of tests and builds may use at once.
"""
import fcntl
import hashlib
import os
import re
import shutil
import sys
from pathlib import Path

from lib import bolt
from lib.harness import BUILD, SOURCE, as_bytes, run

CACHE = Path(os.environ.get("LBRD_FIXTURES", BUILD / "tests/fixtures")).resolve()
PROGRAMS = SOURCE / "tests/programs"
TOOLS = SOURCE / "tools"

AARCH64_GCC = "aarch64-linux-gnu-gcc"
AARCH64_GXX = "aarch64-linux-gnu-g++"
LLD = ("-B/usr/lib/llvm-22/bin", "-fuse-ld=lld")


def cached(name, recipe, make):
    """The path of a file called `name`, which make(path) creates once for each recipe. Of the
    recipe's parts, a Path stands for its content."""
    digest = hashlib.sha256()
    for part in recipe:
        digest.update(hashlib.sha256(part.read_bytes() if isinstance(part, Path) else repr(part).encode()).digest())
    folder = CACHE / f"{name}-{digest.hexdigest()[:16]}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / ".done").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            make(folder / name)
            (folder / ".done").touch()
    return folder / name


def softlbr():
    source = TOOLS / "softlbr.c"
    return cached("softlbr.so", [source], lambda path: run("gcc", "-O2", "-shared", "-fPIC", source, "-o", path))


class Program:
    """An executable, and the standard input of the run that is profiled."""

    def __init__(self, elf, input=b""):
        self.elf = elf
        self.input = input

    @property
    def build_id(self):
        return re.search(r"Build ID: (\w+)", run("readelf", "-n", self.elf).text)[1]

    def run(self, elf=None, qemu_options=()):
        """What the program prints, or what `elf`, a rewritten copy of it, prints."""
        is_aarch64 = self.elf.read_bytes()[18] == 183
        qemu = ("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu") if is_aarch64 else ("qemu-x86_64",)
        # The loader reads the environment, so a profile would depend on who made it.
        return run("env", "-i", *qemu, *qemu_options, elf or self.elf, input=self.input).stdout

    def record(self, name, options):
        """The file that softlbr writes under `options`, in which {} stands for its path."""
        plugin = softlbr()
        return cached(
            name,
            [plugin, self.elf, str(self.elf), self.input, options],
            lambda path: self.run(qemu_options=("-plugin", f"{plugin},{options.format(path)}")),
        )

    @property
    def exact(self):
        """Every taken branch of the run."""
        return self.record("exact.preagg", "preagg={}")

    @property
    def sampled(self):
        """Branch stacks of the run, as a collector sums them."""
        return self.record("sampled.preagg", "preagg={},period=211")

    @property
    def perf_data(self):
        """The same stacks before summing."""
        return self.record("perf.data", "perf={},period=211")

    def answer(self, profile, *flags):
        """What perf2bolt makes of a profile of this program."""
        def make(path):
            path.write_bytes(bolt.perf2bolt(self.elf, profile, *flags))

        return cached("answer", [self.elf, profile, flags], make).read_bytes()

    def gains(self, *profiles):
        """What tools/layout-score makes of each, where a fresh profile has 100."""
        reference = cached("fresh", [self.exact], lambda path: path.write_bytes(self.answer(self.exact)))
        input = cached("input", [self.input], lambda path: path.write_bytes(self.input))
        text = run(TOOLS / "layout-score", "--plugin", softlbr(), "--input", input, self.elf, reference, *profiles).text
        return [float(gain) for gain in text.splitlines()[-1].split()]

    def bolted(self, *flags):
        """The program after llvm-bolt, with BAT. `flags` replace the usual optimisations."""
        flags = ("-enable-bat", *(flags or bolt.OPTIMIZE))

        def make(path):
            bolt.llvm_bolt(self.elf, self.answer(self.exact), *flags, output=path)

        return Program(cached(f"{self.elf.name}-bat", [self.elf, self.input, flags], make), self.input)


def build(name, sources, compiler="gcc", *flags, relocs=True, input=b""):
    """Compiles and links at -O2, unless `flags` say otherwise. `sources` is a list of paths, or a
    dict of file names and their text. With `relocs` the output keeps its relocations."""
    if not isinstance(sources, dict):
        sources = {path.name: path.read_bytes() for path in sources}
    units = [file for file in sources if not file.endswith(".h")]
    command = [compiler, "-O2", "-Wl,--build-id", *(["-Wl,-q"] if relocs else []), *units, *flags, "-o", name]

    def make(path):
        for file, text in sources.items():
            (path.parent / file).write_bytes(as_bytes(text))
        run(*command, cwd=path.parent)

    return Program(cached(name, [sources, command], make), input)


def machine(compiler="gcc", *flags, **options):
    """C: switches, computed goto, cold parts, two static functions of one name, tail calls, recursion."""
    sources = [PROGRAMS / name for name in ("machine.c", "numbers.c", "numbers.h")]
    return build("machine", sources, compiler, *flags, **options)


def shapes(compiler="g++", *flags, **options):
    """C++: exceptions, destructors, virtual calls and templates."""
    return build("shapes", [PROGRAMS / "shapes.cpp"], compiler, *flags, **options)


def sqlite(*flags, **options):
    """Debian's SQLite, linked statically: about 2,500 functions."""
    sources, input = [TOOLS / "workloads/sqlite_main.c"], (PROGRAMS / "library.sql").read_bytes()
    return build("sqlite", sources, "gcc", "-l:libsqlite3.a", "-lm", *flags, input=input, **options)


def hostile():
    """C with a function and a section whose names are full of markup and control characters."""
    name = b"<script>document.title='owned'</script><img src=x onerror=\"x\">&amp;%s\x1b]0;x\x07\x9b\xff\xef\xbf\xbf"
    source = """
        __attribute__((noinline, section("odd"))) int work(int n) { return n < 2 ? n : work(n - 1) * work(n - 2); }
        int main(int argc, char **argv) { return work(argc + 15); }
    """
    plain = build("plain", {"plain.c": source}, "gcc", "-O1")

    def make(path):
        stand_in = "w" * len(name)
        run("objcopy", f"--redefine-sym=work={stand_in}", "--rename-section=odd=<i>\x1b\"'", plain.elf, path)
        path.write_bytes(path.read_bytes().replace(stand_in.encode(), name))

    return Program(cached("<b>hostile", [plain.elf, name], make))


def made_up(program):
    """Traces over all of the program's code."""
    tool = TOOLS / "make-traces"
    return cached(
        "made-up.preagg",
        [program.elf, tool],
        lambda path: path.write_bytes(run(sys.executable, tool, program.elf).stdout),
    )
