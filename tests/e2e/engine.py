"""convert against perf2bolt, on ordinary binaries."""
import random
import sys

import bolt
import fixtures
import harness
from bolt import Fdata, Location
from harness import lbrctl, run


def convert(elf, profile, *options, **more):
    """`profile` is a path, or the text itself."""
    if isinstance(profile, str):
        return lbrctl("convert", elf, "-p", "-", *options, input=profile, **more)
    return lbrctl("convert", elf, "-p", profile, *options, **more)


def made_up(program):
    """Traces over all of the program's code."""
    tool = fixtures.TOOLS / "make-traces"
    return fixtures.cached(
        "made-up.preagg",
        [program.elf, tool],
        lambda path: path.write_bytes(run(sys.executable, tool, program.elf).stdout),
    )


def symbols(elf):
    lines = run("nm", "--defined-only", elf).text.splitlines()
    return {name: int(address, 16) for address, _, name in (line.split(" ", 2) for line in lines)}


def assembled(text, *flags, **options):
    return fixtures.build("code", {"code.s": text}, "clang-22", "-nostdlib", "-no-pie", *flags, **options).elf


def function(name, body):
    return f".text\n.type {name}, @function\n{name}:\n{body}\n.size {name}, . - {name}\n"


class SameBytes(harness.TestCase):
    def check(self, program, *profiles):
        for profile in profiles:
            self.assertSameLines(convert(program.elf, profile).stdout, program.answer(profile))

    def test_real_runs(self):
        for program in (
            fixtures.machine(),
            fixtures.shapes(),
            fixtures.sqlite(),
            fixtures.machine(fixtures.AARCH64_GCC),
            fixtures.shapes(fixtures.AARCH64_GXX),
        ):
            with self.subTest(program.elf):
                self.check(program, program.exact, program.sampled)

    def test_all_code_of_many_toolchains(self):
        for program in (
            fixtures.machine("gcc", "-O0", "-no-pie", "-fno-pie"),
            fixtures.machine("gcc", "-fcf-protection", "-Wl,-z,ibtplt,-z,now,-z,pack-relative-relocs"),
            fixtures.machine("clang-22", "-O3", "-march=x86-64-v4", "-no-pie", "-fno-pic", *fixtures.LLD),
            fixtures.machine("clang-22", "-fsanitize=integer,bounds", "-fsanitize-trap=all", relocs=False),
            fixtures.machine("gcc", "-shared", "-fPIC"),
            fixtures.machine(fixtures.AARCH64_GCC, "-march=armv8.3-a", "-mbranch-protection=standard"),
            fixtures.shapes("clang++-22", "-flto", *fixtures.LLD),
        ):
            with self.subTest(program.elf):
                self.check(program, made_up(program))

    def test_imputed_runs(self):
        program = fixtures.sqlite()
        got = convert(program.elf, program.sampled, "--impute").stdout
        self.assertSameLines(got, program.answer(program.sampled, "-impute-trace-fall-through"))
        self.assertNotEqual(got, program.answer(program.sampled))

    def test_plain_samples(self):
        program = fixtures.machine()
        records = [line.split() for line in program.exact.read_text().splitlines()]
        profile = self.write("s", "E cycles\n" + "".join(f"S {r[2]} {r[4]}\n" for r in records if r[0] == "T"))
        got = convert(program.elf, profile).stdout.splitlines()
        want = program.answer(profile, "-ba").splitlines()
        self.assertEqual(got[0], b"no_lbr cycles")
        self.assertEqual(sorted(got), sorted(want))

    def test_preagg_export_gives_the_same_profile(self):
        program = fixtures.machine()
        again = self.write("again", convert(program.elf, program.perf_data, "--format=preagg").stdout)
        self.assertSameLines(bolt.perf2bolt(program.elf, again), convert(program.elf, program.perf_data).stdout)

    def test_density(self):
        program = fixtures.shapes()
        peer = run("perf2bolt-22", program.elf, "-pa", "-p", program.exact, "-o", "/dev/null").text
        density = peer.split("density >= ")[1].split()[0]
        self.assertIn(f"density {density}", convert(program.elf, program.exact).stderr)
        convert(program.elf, program.exact, "--min-density", float(density) - 0.1)
        refusal = convert(program.elf, program.exact, "--min-density", float(density) + 0.1, status=1)
        self.assertIn(f"density is {density}", refusal.stderr)


class BeyondThePeer(harness.TestCase):
    def test_split_functions_without_relocations(self):
        plain, twin = fixtures.sqlite(relocs=False), fixtures.sqlite()
        got = convert(plain.elf, made_up(twin)).stdout
        peer = plain.answer(made_up(twin))
        self.assertLess(set(peer.splitlines()), set(got.splitlines()))
        want = set(twin.answer(made_up(twin)).splitlines())
        self.assertLess(len(want ^ set(got.splitlines())), len(want) / 200)
        self.assertEqual(bolt.llvm_bolt(plain.elf, got).stale, 0)

    def test_code_that_capstone_or_bolt_gives_up_on(self):
        for code in ("kmovd %k1, %eax", "serialize", "tileloadd (%rax,%rbx), %tmm1", "rdpkru", "jrcxz 1f"):
            with self.subTest(code):
                elf = assembled(function("_start", f"{code}\nlast: je 1f\nnext: nop\n1:\nend: ret"))
                at = symbols(elf)
                edges = Fdata(convert(elf, f"F {at['_start']:x} {at['end']:x} 7\n").stdout).branches
                step = tuple(Location("_start/1", at[name] - at["_start"]) for name in ("last", "next"))
                self.assertEqual(edges[step].count, 7)

    def test_data_in_code_is_no_misfit(self):
        elf = assembled(function("_start", "je 1f\njmp 1f\n.byte 6, 7, 0x27\n1:\nend: ret"))
        at = symbols(elf)
        result = convert(elf, f"T {at['_start']:x} {at['end']:x} {at['end']:x} 5\n")
        self.assertEqual(result.text, "1 _start/1 0 1 _start/1 7 0 5\n")
        self.assertIn("5 runs in code without blocks", result.stderr)

    def test_sanitized_build(self):
        program = fixtures.machine("gcc", "-fsanitize=address")
        self.assertIn("main", Fdata(convert(program.elf, made_up(program)).stdout).functions())

    def test_names_are_escaped(self):
        elf = assembled(function("_start", 'call "a b"') + function('"a b"', "ret"))
        run("objcopy", "--redefine-sym", "_start=back\\slash", elf, self.tmp / "elf")
        start = symbols(elf)["_start"]
        profile = self.write("profile", f"B {start:x} {start + 5:x} 3 1\n")
        self.assertEqual(convert(self.tmp / "elf", profile).text, "1 back\\\\slash/1 0 1 a\\ b/1 0 1 3\n")


class Misfits(harness.TestCase):
    def setUp(self):
        body = "nop\ncall: call leaf\nback: test %eax, %eax\nje: je end\nmiddle: jmp end\ndead: nop\nend: ret"
        self.elf = assembled(function("_start", body) + ".Lpadding: nop\n" + function("leaf", "ret"))
        self.at = {name: f"{address:x}" for name, address in symbols(self.elf).items()}
        self.at["padding"] = f"{int(self.at['end'], 16) + 1:x}"
        self.good = "B {call} {leaf} 1000 0\n".format(**self.at)

    def test_each_kind_is_left_out_and_counted(self):
        clean = convert(self.elf, self.good).stdout
        for record, reason in (
            ("B {_start} {end} 9 0", "impossible branches"),  # no branch there
            ("B {je} {dead} 9 0", "impossible branches"),  # not its target
            ("T {call} {back} {end} 9", "impossible branches"),
            ("B {padding} {padding} 9 0", "impossible branches"),
            ("R {call} {leaf} {leaf} 9", "impossible branches"),  # no return, and it hides no call
            ("F {_start} {dead} 9", "impossible runs"),
            ("F {end} {_start} 9", "reversed runs"),
            ("F {_start} 7f0000000000 9", "runs with an end outside"),
        ):
            with self.subTest(record):
                result = convert(self.elf, self.good + record.format(**self.at))
                self.assertEqual(result.stdout, clean)
                self.assertIn(f"left out: 9 {reason}\n", result.stderr)

    def test_the_limit_from_both_sides(self):
        bad = "B {_start} {end} %d 0\n".format(**self.at)
        convert(self.elf, self.good + bad % 52)
        self.assertIn("5.0% of the counts do not fit", convert(self.elf, self.good + bad % 53, status=1).stderr)
        convert(self.elf, self.good + bad % 53, "--max-misfit=6")

    def test_faults_of_hardware_are_not_held_against_the_binary(self):
        convert(self.elf, self.good + "F {end} {_start} 5000\n".format(**self.at))

    def test_a_restarted_instruction_is_kept(self):
        restart = "B {back} {back} 9 0\n".format(**self.at)
        self.assertEqual(convert(self.elf, restart).text, "1 _start/1 6 1 _start/1 6 0 9\n")

    def test_counts_saturate(self):
        huge = "B {call} {leaf} {0} {0}\n".format(2**63 - 1, **self.at)
        self.assertTrue(convert(self.elf, huge * 3).text.endswith(f" {2**63 - 1} {2**63 - 1}\n"))

    def test_nothing_to_write_leaves_no_file(self):
        for profile, cause in (("", "no branches"), ("B 7f00000 7f00100 1 0\n", "link-time")):
            result = convert(self.elf, profile, "-o", self.tmp / "out", status=1)
            self.assertIn(cause, result.stderr)
            self.assertEqual(list(self.tmp.iterdir()), [])

    def test_events_are_kept_apart(self):
        samples = "E a\nS {call} 1\nE b:\nS {je} 2\n".format(**self.at)
        self.assertIn("'a', 'b:'", convert(self.elf, samples, status=1).stderr)
        self.assertEqual(convert(self.elf, samples, "--event=b").text, "no_lbr b:\n1 _start/1 8 2\n")
        self.assertEqual(convert(self.elf, self.good + samples).stdout, convert(self.elf, self.good).stdout)

    def test_another_build_is_refused_or_leaves_nothing_stale(self):
        program = fixtures.sqlite()
        rng = random.Random(1)
        foreign = ""
        for record in map(str.split, program.exact.read_text().splitlines()):
            if record[0] in "TR" and all(0 < int(address, 16) < 2**32 for address in record[1:4]):
                shift = rng.choice((3, 16, 32, 160))
                foreign += " ".join([record[0], *(f"{int(at, 16) + shift:x}" for at in record[1:4]), "1\n"])
        self.assertIn("do not fit", convert(program.elf, foreign, status=1).stderr)
        mixed = convert(program.elf, program.exact.read_text() + foreign).stdout
        self.assertEqual(bolt.llvm_bolt(program.elf, mixed).stale, 0)


class BadBinaries(harness.TestCase):
    def test_each_gets_its_cause(self):
        program = fixtures.machine()
        whole = program.elf.read_bytes()
        run("strip", program.elf, "-o", self.tmp / "stripped")
        run("objcopy", "--only-keep-debug", program.elf, self.tmp / "debug")
        for path, cause in (
            (self.write("empty", ""), "not an ELF file"),
            (self.write("text", "#!/bin/sh\n" * 20), "not an ELF file"),
            (self.write("cut", whole[: len(whole) // 2]), "cut short"),
            (self.write("riscv", whole[:18] + b"\xf3" + whole[19:]), "x86-64 or AArch64"),
            (self.write("object", whole[:16] + b"\x01" + whole[17:]), "not a linked"),
            (self.tmp / "stripped", "stripped"),
            (self.tmp / "debug", "no code"),
            (self.tmp, "not a regular file"),
            (self.tmp / "absent", "No such file"),
        ):
            with self.subTest(path.name):
                self.assertRegex(convert(path, program.exact, status=1).stderr, f"{path}: .*{cause}")
        for symbols_at in (self.tmp / "debug", self.tmp, program.elf):
            got = convert(self.tmp / "stripped", program.exact, "--symbols", symbols_at).stdout
            self.assertSameLines(got, program.answer(program.exact))

    def test_random_damage_is_survived(self):
        program = fixtures.shapes()
        rng = random.Random(1)
        outcomes = set()
        for _ in range(60):
            damaged = bytearray(program.elf.read_bytes())
            for _ in range(rng.choice((3, 300))):
                damaged[-rng.randrange(rng.choice((3000, len(damaged))))] = rng.randrange(256)
            result = convert(self.write("elf", bytes(damaged)), program.exact, "--max-misfit=100", status=None)
            outcomes.add(result.returncode)
        self.assertEqual(outcomes, {0, 1})


if __name__ == "__main__":
    harness.main()
