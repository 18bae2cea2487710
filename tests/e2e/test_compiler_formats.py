"""The exports for compilers and linkers, judged by the tools that read them."""
import re
from collections import Counter

from lib import bolt, fixtures, harness
from lib.harness import lbrctl, run

SOURCES = [fixtures.PROGRAMS / name for name in ("machine.c", "numbers.c")]


def convert(program, format, profile=None, *more, **options):
    return lbrctl("convert", program.elf, "-p", profile or program.exact, "--format", format, *more, **options)


def symbols(elf):
    """The name and address of each function, by address."""
    rows = [line.split() for line in run("nm", "-n", elf).text.splitlines()]
    return [(row[2], int(row[0], 16)) for row in rows if len(row) == 3 and row[1] in "tT"]


def as_samples(program):
    """A plain sample at the start of each run."""
    rows = [line.split() for line in program.exact.read_text().splitlines()]
    return "".join(f"S {row[2]} {row[4]}\n" for row in rows if row[0] == "T")


class Compilers(harness.TestCase):
    def profgen(self, program, *source):
        output = self.tmp / "profile"
        run("llvm-profgen-22", f"--binary={program.elf}", *source, "--format=text", f"--output={output}")
        return output.read_text()

    def from_export(self, program, profile):
        export = self.write("export", convert(program, "llvm-profgen", profile).stdout)
        return self.profgen(program, f"--unsymbolized-profile={export}", "--use-offset=0")

    def autofdo(self, program, profile=None, *flags):
        raw = ["--no-infer"] if "--use_lbr=false" in flags else []
        export, output = self.write("export", convert(program, "autofdo", profile, *raw).stdout), self.tmp / "profile"
        run("create_llvm_prof", f"--binary={program.elf}", "--profiler=text", f"--profile={export}",
            "--format=text", f"--out={output}", *flags)
        return {name: int(total) for name, total in re.findall(r"^(\S+):(\d+):\d+$", output.read_text(), re.M)}

    def test_llvm_profgen_makes_the_same_profile_as_from_perf(self):
        for flags in (("-no-pie",), fixtures.LLD):
            with self.subTest(flags):
                program = fixtures.machine("clang-22", "-g", "-fdebug-info-for-profiling", *flags)
                script = run("perf", "script", "-f", "-F", "ip,brstack", "--show-mmap-events", "-i", program.perf_data)
                want = self.profgen(program, f"--perfscript={self.write('script', script.stdout)}")
                self.assertIn("main", want)
                self.assertSameLines(self.from_export(program, program.perf_data), want)

    def test_clang_compiles_with_the_profile(self):
        program = fixtures.machine("clang-22", "-g", "-fdebug-info-for-profiling", "-no-pie")
        for profile in (program.sampled, self.write("samples", as_samples(program))):
            use = f"-fprofile-sample-use={self.write('use', self.from_export(program, profile))}"
            compiled = run("clang-22", "-O2", "-g", use, "-S", "-emit-llvm", "-o-", SOURCES[0])
            self.assertIn("branch_weights", compiled.text)

    def test_autofdo_finds_the_functions_that_ran(self):
        for flags in (("-no-pie",), (), (*fixtures.LLD, "-Wl,-z,separate-code")):
            with self.subTest(flags):
                program = fixtures.machine("gcc", "-gdwarf-4", *flags)
                hottest = convert(program, "symbol-order").text.split()[0]
                self.assertGreater(self.autofdo(program)[hottest], 0)
                samples = self.write("samples", as_samples(program))
                self.assertGreater(self.autofdo(program, samples)[hottest], 0)
                self.assertGreater(self.autofdo(program, samples, "--use_lbr=false")[hottest], 0)

    def test_autofdo_warns_of_a_layout_that_its_old_releases_misread(self):
        self.assertIn("-z separate-code", convert(fixtures.machine("clang-22", *fixtures.LLD), "autofdo").stderr)
        self.assertNotIn("-z separate-code", convert(fixtures.machine(), "autofdo").stderr)

    def test_reversed_runs_are_left_out(self):
        program = fixtures.machine()
        branch, start, end = next(row[1:4] for row in map(str.split, program.exact.read_text().splitlines())
                                  if row[0] == "T" and 0x1100 < int(row[2], 16) < int(row[3], 16) < 1 << 32)
        profile = self.write("profile", f"F {start} {end} 5\nF {end} {start} 7\nB {branch} {start} 3 0\n")
        self.assertEqual(convert(program, "llvm-profgen", profile).text.split(),
                         ["1", f"{start}-{end}:5", "1", f"{branch}->{start}:3"])

    def test_a_bolted_binary_needs_its_original(self):
        for format in ("llvm-profgen", "autofdo"):
            self.assertIn("is BOLTed", convert(fixtures.machine().bolted(), format, status=1).stderr)


class Linkers(harness.TestCase):
    def setUp(self):
        self.program = fixtures.machine("clang-22", "-ffunction-sections", *fixtures.LLD)

    def link(self, option, text):
        """The function names in the order that lld gives them. It must know every name."""
        output = self.tmp / "linked"
        result = run("clang-22", "-O2", "-ffunction-sections", *fixtures.LLD, *SOURCES, "-o", output,
                     f"-Wl,{option}={self.write('order', text)}")
        self.assertNotIn("no such symbol", result.stderr)
        self.assertEqual(self.program.run(output), self.program.run())
        return [name for name, _ in symbols(output)]

    def test_lld_follows_the_symbol_order(self):
        order = convert(self.program, "symbol-order").text
        self.assertNotRegex(order, "[/@]")
        linked = self.link("--symbol-ordering-file", order)
        self.assertEqual(list(dict.fromkeys(name for name in linked if name in order.split()[:4])), order.split()[:4])
        self.assertNotEqual(linked, [name for name, _ in symbols(self.program.elf)])

    def test_lld_reorders_by_the_call_graph(self):
        linked = self.link("--call-graph-ordering-file", convert(self.program, "call-graph").text)
        self.assertNotEqual(linked, [name for name, _ in symbols(self.program.elf)])

    def test_call_counts_are_those_of_perf2bolt(self):
        for program in (self.program, self.program.bolted()):
            want = Counter()
            for (source, target), counts in bolt.Fdata(program.answer(program.exact)).branches.items():
                pair = source.name.split("/")[0], target.name.split("/")[0]
                if pair[0] != pair[1] and not re.search(r"PLT|unknown|\.org\.", "".join(pair)):
                    want[pair] += counts.count
            rows = map(str.split, convert(program, "call-graph").text.splitlines())
            self.assertEqual({(caller, callee): int(count) for caller, callee, count in rows}, dict(want))

    def test_a_bolted_binary_gives_the_names_of_its_input(self):
        program = fixtures.machine()
        names = set(convert(program.bolted(), "symbol-order").text.split())
        self.assertIn("main", names)
        self.assertLessEqual(names, {name for name, _ in symbols(program.elf)})

    def test_a_name_cannot_add_a_line_or_a_field(self):
        elf = self.tmp / "renamed"
        for name in (b"fib\nmain9", b"fib main9", b"#ibonacci", b"fib\x1b[0mci"):
            elf.write_bytes(self.program.elf.read_bytes().replace(b"fibonacci\0", name + b"\0"))
            for format in ("symbol-order", "call-graph"):
                want = [line for line in convert(self.program, format).text.splitlines() if "fibonacci" not in line]
                self.assertEqual(convert(fixtures.Program(elf), format, self.program.exact).text.splitlines(), want)

    def test_plain_samples_order_functions_by_their_count(self):
        addresses = dict(symbols(self.program.elf))
        for order in (["main", "interpret", "fibonacci"], ["fibonacci", "interpret", "main"]):
            samples = self.write("samples", "".join(f"S {addresses[n]:x} {1000 - i}\n" for i, n in enumerate(order)))
            self.assertEqual(convert(self.program, "symbol-order", samples, "--no-infer").text.split(), order)

    def test_plain_samples_give_an_order_and_an_inferred_graph(self):
        samples = self.write("samples", as_samples(self.program))
        self.assertIn("main", convert(self.program, "symbol-order", samples).text.split())
        self.assertIn("main interpret", convert(self.program, "call-graph", samples).text)
        self.assertIn("symbol-order", convert(self.program, "call-graph", samples, "--no-infer", status=1).stderr)


if __name__ == "__main__":
    harness.main()
