"""convert against perf2bolt, on ordinary binaries."""
import random
import re
import struct

from lib import bolt, fixtures, harness
from lib.bolt import Fdata, Location
from lib.fixtures import made_up
from lib.harness import convert, run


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
        got = convert(program.elf, profile, "--no-infer").stdout.splitlines()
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


class Rules(harness.TestCase):
    """One small program for each rule, with every instruction as an entry and the start of a run."""

    X86 = "test %eax, %eax\nje 1f\nnop\n1: call leaf\nnop\nret\n"
    AARCH64 = "cbz x0, 1f\nadd x0, x0, 1\n1: bl leaf\nadd x0, x0, 1\nret\n"

    def check(self, start, text, *flags, modes=(True, False)):
        # Without a relocation in the code, the linker would write no .rela.text.
        head = function("_start", f"{start}\n.reloc ., BFD_RELOC_NONE, leaf\nret") + function("leaf", "ret")
        for relocs in modes:
            with self.subTest(text, relocs=relocs):
                elf = assembled(".globl _start, leaf\n" + head + text, "-static", *fixtures.LLD, *flags, relocs=relocs)
                listing = run("llvm-objdump-22", "-dz", "--no-show-raw-insn", elf).text
                at = re.findall(r"^ *([0-9a-f]+):", listing, re.M)
                each = "B 0 {0} 1 0\nF {0} {1} 10\nr {1} {1} 100\nf {1} {1} 1000\n"
                records = "".join(map(each.format, at, at[1:]))
                profile = self.write("profile", records + made_up(fixtures.Program(elf, b"")).read_text())
                self.assertSameLines(convert(elf, profile, "--max-misfit=100").stdout, bolt.perf2bolt(elf, profile))

    def test_labels_aliases_and_sizes(self):
        labels = "inc %eax\nl1: inc %eax\n.globl l2\nl2: inc %eax\n.type l3, @function\nl3: ret"
        self.check(
            "call zero\ncall inner",
            function("a", labels) + f"after: ret\n.globl untyped\nuntyped: {self.X86}"
            ".globl g\n.weak w\n.type g, @function\n.type w, @function\nn:\ng:\nw:\n" + function("local", self.X86)
            + f".type zero, @function\nzero: inc %eax\ninner: {self.X86}",
        )

    def test_indirect_functions(self):
        self.check("call i", ".type i, @gnu_indirect_function\ni:\n" + function("resolver", self.X86))

    def test_unwind_entries(self):
        self.check("call .La", f".La: .cfi_startproc\n{self.X86}.cfi_endproc\n")
        self.check("", ".cfi_startproc\nnop\n" + function("a", self.X86) + function("b", self.X86) + ".cfi_endproc\n")

    def test_padding(self):
        paddings = (".fill 5, 1, 0xcc", ".fill 5", ".byte 0x90, 0xcc", "inc %eax\nret", "jmp 1f\n.byte 6, 7\n1:", "")
        text = "".join(function(f"f{i}", self.X86) + padding + "\n" for i, padding in enumerate(paddings))
        self.check("", text, modes=(False,))
        self.check("", function("a", "je 2f\ninc %eax\njmp 2f\ninc %eax\nret\n2:") + "nop\n" + function("b", "ret"))

    def test_secondary_entries_and_block_ends(self):
        entries = "inc %eax\n.Lm: call leaf\n.Ln: call leaf\nlea 1f(%rip), %rax\ncall leaf\n1: inc %eax\nret"
        ends = "je 1f\njmp 2f\njmp 1f\n1: jne leaf\njmp 2f\nud2\njmp 2f\n2: je 3f\nlock\n3: incl (%rax)\nint3\nret"
        self.check("call .Lm\nlea .Ln(%rip), %rax", function("a", entries) + function("b", ends))

    def test_jump_tables(self):
        cases = ".L1: inc %eax\n.L2: inc %eax\njmp *T(,%rcx,8)\n.L3: inc %eax\n.L4: jmp *U(%rip)\n.L5: ret"
        tables = ".section .rodata\nT: .quad .L3, .L1, a, .L2, .L3, 0\nU: .quad .L5\n"
        self.check("", function("a", "jmp *T(,%rax,8)\n" + cases) + tables)

    def test_a_second_executable_segment(self):
        far = function("far", self.X86).replace(".text", '.section .far, "ax"')
        self.check("call far", far, "-Wl,--section-start=.far=0x20000000")

    def test_aarch64_islands_and_veneers(self):
        island = f"ldr x0, 1f\nb 2f\n1: .quad 0x14000001d65f03c0\n2: {self.AARCH64}"
        veneer = ".Lveneer: adrp x16, a\nadd x16, x16, :lo12:a\nbr x16\n"
        text = function("a", island) + "nop\n" + veneer + function("b", self.AARCH64)
        self.check("bl .Lveneer", text, "--target=aarch64-linux-gnu")


class OddSizes(harness.TestCase):
    """Each would take minutes or tens of gigabytes if the work grew with the square of MANY."""

    MANY = 100_000

    def repeated(self, text):
        return f".rept {self.MANY}\n{text}\n.endr\n"

    def test_long_runs(self):
        elf = assembled(function("_start", self.repeated("je .+2") + "end: ret"))
        start, end = (symbols(elf)[name] for name in ("_start", "end"))
        lines = convert(elf, "".join(f"F {at:x} {end:x} 2\n" for at in range(start, end, 2))).text.splitlines()
        self.assertSameLines(
            "\n".join(lines),
            "\n".join(f"1 _start/1 {2 * i:x} 1 _start/1 {2 * i + 2:x} 0 {2 * i + 2}" for i in range(self.MANY)),
        )

    def test_jumps_that_share_a_table_or_have_none(self):
        body = self.repeated("1: jmp *T(,%rax,8)\n.pushsection .rodata\n.quad 1b\n.popsection")
        elf = assembled(".section .rodata\nT:\n" + function("_start", body + self.repeated("jmp *%rbx")))
        start = symbols(elf)["_start"]
        result = convert(elf, f"B {start:x} {start + 700:x} 99 0\nB {start:x} {start + 7 * self.MANY:x} 1 0\n")
        self.assertEqual(result.text, "1 _start/1 0 1 _start/1 2bc 0 99\n")

    def namesakes(self, *names):
        """MANY functions of each name, in a source file for each round. No assembler makes those."""
        returns = function("_start", f".fill {len(names) * self.MANY}, 1, 0xc3")
        elf = bytearray(assembled(returns, relocs=False).read_bytes())
        headers, count = struct.unpack_from("<Q12xH", elf, 40)
        sections = [struct.unpack_from("<IIQQQQI", elf, headers + 64 * i) for i in range(count)]
        text = next(i for i, section in enumerate(sections) if section[2] & 4)
        table = next(i for i, section in enumerate(sections) if section[1] == 2)
        strings, start = "\0".join(("", "f.c", *names, "")).encode(), sections[text][3]
        offsets = [strings.index(f"\0{name}\0".encode()) + 1 for name in names]
        entries = [bytes(24)]
        for i in range(self.MANY * len(names)):
            entries += [struct.pack("<IBxHQQ", 1, 4, 0xFFF1, 0, 0)] * (i % len(names) == 0)
            entries += [struct.pack("<IBxHQQ", offsets[i % len(names)], 2, text, start + i, 1)]
        for index, content in ((table, b"".join(entries)), (sections[table][6], strings)):
            struct.pack_into("<QQ", elf, headers + 64 * index + 24, len(elf), len(content))
            elf += content
        return self.write("elf", bytes(elf)), start

    def test_namesakes_with_cold_parts(self):
        elf, start = self.namesakes("f", "f.cold")
        result = convert(elf, f"B 0 {start + 2 * self.MANY - 1:x} 3 0\n")
        self.assertEqual(result.text, f"0 [unknown] 0 1 f.cold/{self.MANY} 0 0 3\n")

    def test_one_huge_name_for_all_symbols_is_refused(self):
        elf, start = self.namesakes("f" * 10 * self.MANY)
        self.assertIn("names add up to more", convert(elf, f"B 0 {start:x} 3 0\n", status=1).stderr)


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
        for path, cause in ((self.tmp / "absent", "its debug file: cannot open"),
                            (fixtures.machine(fixtures.AARCH64_GCC).elf, "the symbols are for AArch64")):
            self.assertIn(cause, convert(self.tmp / "stripped", program.exact, "--symbols", path, status=1).stderr)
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
