"""Finished compiler profiles, judged by llvm-profgen and the compilers; and where their DWARF comes from."""
import os
import random
import re
import shutil
import struct

from lib import fixtures, harness
from lib.harness import lbrctl, run

LOOP = harness.SOURCE / "docs/bolt-loop.md"
LINES = ("-g", "-fdebug-info-for-profiling", *fixtures.LLD)
PROBES = ("-g", "-fpseudo-probe-for-profiling", *fixtures.LLD)
# Its two options for sample profiles are not stable yet.
# make does not hand its job server down to a test, and rustc would warn of that.
RUSTC = ("env", "-u", "MAKEFLAGS", "-u", "MFLAGS", "RUSTC_BOOTSTRAP=1",
         "rustc", "-Copt-level=3", "-Cdebuginfo=1", "-Zdebug-info-for-profiling")

# The likely way is the one that a compiler without a profile takes for unlikely.
LOPSIDED = """
#include <stdio.h>

__attribute__((noinline)) static long rare(long value) { return printf("%ld\\n", value); }

__attribute__((noinline)) long pick(long value, long *seen)
{
    if (value % 1000 / 999 == 0) {
        seen[0] += value;
        if (value % 4096 / 4095 == 0)
            seen[1] ^= value;
        else
            seen[2] += rare(value);
    } else {
        seen[3] += rare(-value);
    }
    return seen[0];
}

int main(void)
{
    long seen[4] = { 0 };

    for (long i = 0; i < 20000; i++)
        pick(i, seen);
    return rare(seen[1]) < 0;
}
"""

TALLY = """
#include <algorithm>
#include <vector>

int main(int argc, char **)
{
    std::vector<int> numbers;
    for (int i = 0; i < 500; i++)
        numbers.push_back(i * i % 101 + argc);
    return std::count(numbers.begin(), numbers.end(), 0);
}
"""

# GCC's DWARF calls both methods `step`, both overloads `pick` and every constructor `Seed`.
LOCALS = """
#define APART __attribute__((noinline))
namespace {
struct Walker { virtual long step(long) = 0; };
struct Fast : Walker { long step(long at) override { return at + 3; } };
struct Slow : Walker { long step(long at) override { return at + 1; } };
struct Seed { long value; __attribute__((noipa)) Seed(long from) : value(from * 5) {} };
}
APART static long pick(long value) { return value / 7; }
APART static long pick(long value, long limit)
{
    if (value < 0)
        __builtin_abort();
    return value % limit;
}
Fast fast;
Slow slow;
Walker *volatile walkers[] = { &fast, &slow };
volatile long sum;

int main()
{
    for (long i = 0; i < 1000; i++) {
        sum = walkers[i % 10 == 0]->step(sum);
        sum = pick(Seed(i).value) + (i % 2 ? pick(sum, 11) : 0);
    }
}
"""

HALVES = {"main.c": """
    long spin(long turns);
    volatile long sum;
    int main(void) { for (long i = 0; i < OWN; i++) sum += i; return spin(10000) < 0; }
    """, "spin.c": """
    __attribute__((nodebug)) long spin(long turns) { volatile long sum = 0; while (turns--) sum += turns; return sum; }
    """}


def rust():
    source = fixtures.PROGRAMS / "ledger.rs"
    return fixtures.Program(fixtures.cached("ledger", [source, RUSTC], lambda path: run(*RUSTC, source, "-o", path)))


def convert(elf, profile, format="llvm-text", *more, **options):
    return harness.convert(elf, profile, "--format", format, *more, **options)


def taken(program):
    rows = map(str.split, program.exact.read_text().splitlines())
    return sum(int(row[3 if row[0] == "B" else 4]) for row in rows if row[0] in "BTR")


def totals(text):
    return {name: int(total) for name, total in re.findall(r"^(\S+):(\d+):\d+$", text, re.M)}


class Case(harness.TestCase):
    def kept(self, program, format):
        """The program's profile, at a path that only its content decides."""
        data = convert(program.elf, program.exact, format).stdout
        return fixtures.cached(format, [data], lambda path: path.write_bytes(data))

    def profgen(self, elf, ranges):
        run("llvm-profgen-22", f"--binary={elf}", f"--unsymbolized-profile={self.write('ranges', ranges)}",
            "--use-offset=0", f"--output={self.tmp / 'want'}")
        return (self.tmp / "want").read_bytes()

    def printed(self, profile):
        return run("llvm-profdata-22", "merge", "--sample", "--text", self.write("printed", profile), "-o=-").text

    def similarity(self, one, other):
        report = run("llvm-profdata-22", "overlap", "--sample", self.write("one", one), self.write("other", other))
        return float(re.search(r"profile similarity: ([\d.]+)", report.text)[1])


class SameAsProfgen(Case):
    def summary(self, profile):
        show = "llvm-profdata-22", "show", "--sample", self.write("shown", profile)
        shown, sections = run(*show, "--detailed-summary", "--function=-"), run(*show, "--show-sec-info-only")
        return shown.text, re.findall(r"^(\w+) - .*(Flags: .*)", sections.text, re.M)

    def check(self, program):
        for traces in (program.exact, program.sampled):
            want = self.profgen(program.elf, convert(program.elf, traces, "llvm-profgen").stdout)
            got = convert(program.elf, traces, "llvm").stdout
            self.assertIn("main", self.printed(want))
            self.assertSameLines(self.printed(got), self.printed(want))
            self.assertSameLines(self.printed(convert(program.elf, traces).stdout), self.printed(want))
            self.assertEqual(self.summary(got), self.summary(want))

    def test_c(self):
        for flags in (LINES, PROBES, (*LINES, "-gdwarf-4", "-no-pie", "-O3", "-funique-internal-linkage-names"),
                      (*LINES, "-mllvm", "-enable-fs-discriminator"), (*PROBES, "-mllvm", "-enable-fs-discriminator"),
                      (*LINES, "-gdwarf64", "-ffunction-sections", "-Wl,--gc-sections")):
            with self.subTest(flags):
                self.check(fixtures.machine("clang-22", *flags))

    def test_gcc_with_clones_and_cold_parts(self):
        for program in (fixtures.machine("gcc", "-g"), fixtures.machine("gcc", "-gdwarf-2"),
                        fixtures.shapes("g++", "-g", "-flto")):
            self.check(program)

    def test_cxx_with_lto_and_split_functions(self):
        for flags in (LINES, PROBES):
            self.check(fixtures.shapes("clang++-22", *flags, "-flto=thin"))
        use = f"-fprofile-sample-use={self.kept(fixtures.shapes('clang++-22', *LINES, '-flto'), 'llvm')}"
        split = fixtures.shapes("clang++-22", *LINES, "-flto", "-fsplit-machine-functions", use)
        self.assertIn(".cold", run("nm", split.elf).text)
        self.check(split)

    def test_aarch64(self):
        for flags in (LINES, PROBES):
            self.check(fixtures.machine("clang-22", "--target=aarch64-linux-gnu", *flags))

    def test_rust(self):
        self.check(rust())


class Compilers(Case):
    def test_each_compiler_takes_its_profile_and_saves_branches(self):
        for compiler, flags, format, option in (("clang-22", LINES, "llvm", "-fprofile-sample-use"),
                                                ("clang-22", LINES, "llvm-text", "-fprofile-sample-use"),
                                                ("clang-22", PROBES, "llvm", "-fprofile-sample-use"),
                                                ("gcc", ("-g",), "gcc", "-fauto-profile")):
            with self.subTest(compiler=compiler, flags=flags, format=format):
                first = fixtures.build("lopsided", {"lopsided.c": LOPSIDED}, compiler, *flags)
                source, elf = self.write("lopsided.c", LOPSIDED), self.tmp / "tuned"
                use = f"{option}={self.kept(first, format)}"
                compiled = run(compiler, "-O2", "-Wall", *flags, use, source, "-o", elf)
                self.assertEqual(compiled.stderr, "")
                self.assertEqual(first.run(elf), first.run())
                self.assertLess(taken(fixtures.Program(elf)), 0.9 * taken(first))

    def test_gcc_gets_local_cxx_functions_apart_and_with_their_calls(self):
        program = fixtures.build("locals", {"locals.cpp": LOCALS}, "g++", "-g")
        self.assertRegex(run("nm", program.elf).text, r"_ZL4pickll\.constprop\.0\.cold")
        profile = self.kept(program, "gcc")
        data = profile.read_bytes()
        names = [name.decode() for name in re.findall(rb"\0\0\0([\w.]{4,})(?=\0)", data)]
        for name, calls in (("_ZN12_GLOBAL__N_14Fast4stepEl", 900), ("_ZN12_GLOBAL__N_14Slow4stepEl", 100),
                            ("_ZN12_GLOBAL__N_14SeedC2El", 1000), ("_ZL4pickl", 1000), ("_ZL4pickll", 500)):
            # A function starts with its head count and the number of its name.
            self.assertIn(struct.pack("<QI", calls, names.index(name) + 1), data, name)
        run("g++", "-O2", "-g", f"-fauto-profile={profile}", "-fdump-tree-optimized=dump", "-c",
            self.write("locals.cpp", LOCALS), cwd=self.tmp)
        self.assertRegex((self.tmp / "dump").read_text(), r";; Function .*Fast::step .*\(hot\)")

    def test_rustc(self):
        first, elf = rust(), self.tmp / "ledger"
        use = f"-Zprofile-sample-use={self.kept(first, 'llvm')}"
        self.assertEqual(run(*RUSTC, use, fixtures.PROGRAMS / "ledger.rs", "-o", elf).stderr, "")
        self.assertEqual(first.run(elf), first.run())
        self.assertLess(taken(fixtures.Program(elf)), taken(first))


class ThroughBat(Case):
    def test_a_variant_gives_the_profile_of_its_original(self):
        for program in (fixtures.machine("clang-22", *LINES), fixtures.machine("clang-22", *PROBES),
                        fixtures.machine("gcc", "-g"), fixtures.shapes("clang++-22", *LINES),
                        fixtures.machine("clang-22", "--target=aarch64-linux-gnu", *LINES)):
            want = convert(program.elf, program.exact).text
            for variant in (program.bolted(), program.bolted("-reorder-blocks=reverse", "-split-functions")):
                with self.subTest(variant.elf):
                    got = convert(variant.elf, variant.exact, "llvm-text", "--original", program.elf).text
                    self.assertGreater(self.similarity(want, got), 99)
                    self.assertEqual(set(totals(got)), set(totals(want)))
                    ranges = convert(variant.elf, variant.exact, "llvm-profgen", "--original", program.elf).stdout
                    self.assertSameLines(self.printed(self.profgen(program.elf, ranges)), self.printed(got))

    def test_the_original_must_be_the_right_one(self):
        variant = fixtures.machine("gcc", "-g").bolted()
        self.assertIn("--original", convert(variant.elf, variant.exact, status=1).stderr)
        wrong = convert(variant.elf, variant.exact, "llvm", "--original", fixtures.machine().elf, status=1)
        self.assertIn("not what BOLT made it of", wrong.stderr)


class Builds(Case):
    def push(self, daemon, program):
        daemon.lbrctl("add", "--program", "app", program.elf)
        daemon.lbrctl("push", "--binary", program.elf, program.exact)

    def test_builds_and_variants_are_summed_by_name_and_line(self):
        one, other = fixtures.machine("clang-22", *LINES), fixtures.machine("clang-22", *LINES, "-O1")
        daemon = self.start_daemon()
        daemon.lbrctl("add", "--program", "app", other.elf)
        self.push(daemon, one)
        self.push(daemon, other.bolted())
        export = "export", "--program", "app", "--half-life", "off", "--format"
        got = daemon.lbrctl(*export, "llvm-text").text
        parts = [self.write(f"part{i}", convert(each.elf, each.exact).stdout) for i, each in enumerate((one, other))]
        want = run("llvm-profdata-22", "merge", "--sample", "--text", *parts, "-o=-").text
        self.assertGreater(self.similarity(want, got), 95)
        first = daemon.lbrctl(*export, "llvm").stdout
        self.assertSameLines(self.printed(first), self.printed(got))
        daemon.restart()
        self.assertEqual(daemon.lbrctl(*export, "llvm").stdout, first)

    def test_lines_and_probes_are_never_summed(self):
        daemon = self.start_daemon()
        programs = [fixtures.machine("clang-22", *flags) for flags in (LINES, PROBES)]
        for program in programs:
            self.push(daemon, program)
        result = daemon.lbrctl("export", "--program", "app", "--format", "llvm-text", status=None)
        self.assertIn("and a newer build for", result.stderr)
        self.assertIn(result.text, ["", *(convert(program.elf, program.exact).text for program in programs)])


class Dwarf(Case):
    def setUp(self):
        self.program = fixtures.machine("gcc", "-g")
        self.want = convert(self.program.elf, self.program.exact).text

    def copy(self, name, *options, tool="llvm-objcopy-22"):
        (self.tmp / name).parent.mkdir(exist_ok=True)
        run(tool, *options, self.program.elf, self.tmp / name)
        return self.tmp / name

    def shrink(self):
        """A file without DWARF, its debug file after dwz, and the supplement."""
        debug, supplement = self.copy("debug/app.debug", "--only-keep-debug"), self.tmp / "debug/common.dwz"
        run("dwz", "-m", supplement, "-M", supplement.name, debug, shutil.copy(debug, self.tmp / "twin"))
        return self.copy("app", "--strip-debug"), debug, supplement

    def test_compressed_sections(self):
        for tool, method in (("llvm-objcopy-22", "zlib"), ("llvm-objcopy-22", "zstd"), ("objcopy", "zlib-gnu")):
            elf = self.copy(method, f"--compress-debug-sections={method}", tool=tool)
            self.assertLess(elf.stat().st_size, self.program.elf.stat().st_size)
            self.assertSameLines(convert(elf, self.program.exact).text, self.want)

    def test_convert_finds_a_debug_file_and_its_supplement(self):
        elf, debug, supplement = self.shrink()
        self.assertIn("build it with -g", convert(elf, self.program.exact, status=1).stderr)
        for symbols in (debug, debug.parent):
            self.assertSameLines(convert(elf, self.program.exact, "llvm-text", "--symbols", symbols).text, self.want)
        supplement.unlink()
        self.assertIn("common.dwz", convert(elf, self.program.exact, "llvm", "--symbols", debug, status=1).stderr)

    def test_the_daemon_keeps_files_that_add_only_dwarf(self):
        elf, debug, supplement = self.shrink()
        daemon = self.start_daemon()
        daemon.lbrctl("push", "--binary", elf, self.program.exact)
        for missing, message in ((debug, "no source lines"), (supplement, "common.dwz")):
            self.assertIn(message, daemon.lbrctl("export", elf, "--format", "llvm", status=1).stderr)
            daemon.lbrctl("add", missing)
        self.assertSameLines(daemon.lbrctl("export", elf, "--format", "llvm-text").text, self.want)

    def test_the_daemon_finds_them_in_its_folders(self):
        elf, debug, _ = self.shrink()
        daemon = self.start_daemon(f"[symbols]\nfolders = {debug.parent}\n")
        daemon.lbrctl("push", "--binary", elf, self.program.exact)
        self.assertSameLines(daemon.lbrctl("export", elf, "--format", "llvm-text").text, self.want)

    def test_split_dwarf_is_refused_with_the_remedy(self):
        for flags in (("gcc", "-g"), ("gcc", "-gdwarf-4"), ("clang-22", "-g")):
            program = fixtures.machine(*flags, "-gsplit-dwarf")
            self.assertIn("without -gsplit-dwarf", convert(program.elf, program.exact, status=1).stderr)

    def test_work_without_lines_is_named_and_refused_if_it_is_nearly_all(self):
        for own, status, share in ((10000, 0, r"warning: [3-6]\d\.\d%"), (10, 1, r"99\.\d%")):
            program = fixtures.build("halves", HALVES, "clang-22", *LINES, f"-DOWN={own}")
            self.assertRegex(convert(program.elf, program.exact, status=status).stderr,
                             share + " of the work is in code without source lines, such as spin; ")

    def test_work_without_probes_is_refused_with_the_remedy(self):
        library, elf = self.tmp / "main.o", self.tmp / "mixed"
        main, spin = (self.write(name, text) for name, text in HALVES.items())
        run("clang-22", "-O2", "-g", "-fpseudo-probe-for-profiling", "-DOWN=10", "-c", main, "-o", library)
        run("clang-22", "-O2", library, spin, "-o", elf)
        self.assertRegex(convert(elf, fixtures.Program(elf).exact, status=1).stderr,
                         "such as spin; build that code with -fpseudo-probe-for-profiling")

    def test_bare_line_tables_are_refused_with_the_remedy(self):
        bare = fixtures.machine("clang-22", "-gline-tables-only")
        self.assertIn("with -fdebug-info-for-profiling", convert(bare.elf, bare.exact, status=1).stderr)
        mended = fixtures.machine("clang-22", "-gline-tables-only", "-fdebug-info-for-profiling")
        self.assertNotIn("warning", convert(mended.elf, mended.exact).stderr)

    def test_damaged_sections_are_read_or_refused(self):
        chance, outcomes = random.Random(1), set()
        for program in (self.program, fixtures.machine("clang-22", *PROBES)):
            sections = re.findall(r"\.(?:debug_(?:info|abbrev|line|rnglists)|pseudo_probe\w*) +\w+ +\w+ (\w+) (\w+)",
                                  run("readelf", "-SW", program.elf).text)
            for _ in range(60):
                data = bytearray(program.elf.read_bytes())
                offset, size = (int(number, 16) for number in chance.choice(sections))
                for _ in range(4):
                    data[offset + chance.randrange(size)] = chance.choice((0, 0x80, 0xff, chance.randrange(256)))
                outcomes.add(convert(self.write("damaged", data), program.exact, "llvm", status=None).returncode)
        self.assertEqual(outcomes, {0, 1})


class Loop(Case):
    def test_the_commands_of_the_manual_make_two_more_releases(self):
        first, record, *release, again, bat = re.findall(r"```sh\n(.*?)```", LOOP.read_text(), re.S)
        self.write("app.c", LOPSIDED.replace("20000", "100000000"))
        daemon = self.start_daemon()
        script = "".join([first, record, *release, "sed -i '1i /* edited */' app.c\n", *release, again, bat])
        result = run("bash", "-eo", "pipefail", "-c", f"{{\n{script}}} >/dev/null", cwd=self.tmp,
                     env={"LBRD_DIR": daemon.dir, "PATH": f"{harness.BUILD}:{os.environ['PATH']}", "HOME": self.tmp})
        self.assertNotIn("warning: ", result.stderr)
        self.assertEqual(run(self.tmp / "app.shipped").stdout, run(self.tmp / "app").stdout)
        self.assertIn("pick", totals(daemon.lbrctl("export", self.tmp / "app.bolt", "--format", "llvm-text").text))


class Annotate(Case):
    def test_inline_stacks_are_those_of_llvm_symbolizer(self):
        program, daemon = fixtures.build("tally", {"tally.cpp": TALLY}, "clang++-22", *LINES), self.start_daemon()
        for each in (program, program.bolted()):
            daemon.lbrctl("push", "--binary", each.elf, each.exact)
        lines = daemon.lbrctl("annotate", program.elf, "main", "--json").json()["instructions"]
        found = run("llvm-symbolizer-22", "--basenames", "--functions=none", "--obj", program.elf,
                    input="\n".join(line["address"] for line in lines)).text.split("\n\n")
        stacks = [[f"{frame['file']}:{frame['line']}" for frame in line["source"]] for line in lines]
        for stack, text in zip(stacks, found):
            want = [row.rsplit(":", 1)[0] for row in reversed(text.split("\n"))]
            self.assertEqual(stack, [] if want[-1].endswith(":0") else want)
        self.assertGreater(max(map(len, stacks)), 2)
        moved = daemon.lbrctl("annotate", program.bolted().elf, "main", "--json").json()["instructions"]
        self.assertEqual(*({str(line["source"]) for line in each if line["text"].startswith("call")}
                           for each in (lines, moved)))
        self.assertRegex(daemon.lbrctl("annotate", program.elf, "main").text, r"; tally.cpp:\d+ > std::")
        page = daemon.get(f"/binaries/{lbrctl('id', program.elf).text.split()[0]}/code?function=main")
        self.assertRegex(page.text, r"tally.cpp:\d+ &#62; std::")


if __name__ == "__main__":
    harness.main()
