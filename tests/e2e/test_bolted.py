"""Profiles of BOLTed binaries: translation, YAML, the bat command, and tables that are wrong."""
import re
import struct

from lib import bolt, fixtures, harness
from lib.bolt import Fdata, yaml_functions
from lib.fixtures import made_up
from lib.harness import convert, lbrctl, run

COLD_FIRST = (*bolt.OPTIMIZE, "-hot-functions-at-end", "-icf")


def bat_section(elf):
    """The file's offset and size of the section."""
    fields = re.search(r"\.note\.bolt_bat +NOTE +\w+ (\w+) (\w+)", run("readelf", "-SW", elf).text)
    return int(fields[1], 16), int(fields[2], 16)


class Translation(harness.TestCase):
    def test_same_bytes_as_the_peer(self):
        for program in (
            fixtures.machine().bolted(),
            fixtures.shapes().bolted(*COLD_FIRST),
            fixtures.machine("clang-22", relocs=False).bolted("-reorder-blocks=ext-tsp", "-split-functions"),
            fixtures.machine(fixtures.AARCH64_GCC).bolted(),
            fixtures.sqlite().bolted(),
        ):
            with self.subTest(program.elf):
                for profile in (program.exact, program.sampled):
                    self.assertSameLines(convert(program.elf, profile).stdout, program.answer(profile))
                self.assertIn("encoded back to the same", lbrctl("bat", "-q", program.elf).stderr)

    def test_all_code(self):
        program = fixtures.shapes().bolted(*COLD_FIRST)
        self.assertSameLines(convert(program.elf, made_up(program)).stdout, program.answer(made_up(program)))

    def test_the_loop(self):
        original = fixtures.sqlite()
        profile = convert(original.bolted().elf, original.bolted().exact).stdout
        verdict = bolt.llvm_bolt(original.elf, profile, *bolt.OPTIMIZE, output=self.tmp / "again")
        self.assertEqual(verdict.stale, 0)
        self.assertEqual(original.run(self.tmp / "again"), original.run())

    def test_yaml(self):
        original = fixtures.sqlite()
        program = original.bolted()
        got = convert(program.elf, program.exact, "--format=yaml").stdout
        peer = program.answer(program.exact, "-profile-format=yaml")
        want = yaml_functions(peer)
        covered = set(re.findall(r" hot (\S+)", lbrctl("bat", program.elf).text))
        translated = {name: body for name, body in want.items() if name in covered}
        self.assertGreater(len(translated), 100)
        self.assertSameLines("\n".join(yaml_functions(got).values()), "\n".join(translated.values()))
        verdict = bolt.llvm_bolt(original.elf, got)
        self.assertLessEqual(verdict.stale, bolt.llvm_bolt(original.elf, peer).stale)
        self.assertGreater(verdict.profiled, 100)

    def test_yaml_of_an_ordinary_binary_says_what_works(self):
        program = fixtures.machine()
        self.assertIn("--format preagg", convert(program.elf, program.exact, "--format=yaml", status=1).stderr)

    def test_samples_in_a_cold_fragment_go_to_its_parent(self):
        original = fixtures.sqlite()
        program = original.bolted()
        maps = lbrctl("bat", program.elf).text
        address, name, offset = re.search(r"^0x(\w+) cold (\S+)\n  0x0 -> 0x(\w+)", maps, re.M).groups()
        profile = convert(program.elf, f"S {address} 4\n", "--no-infer").stdout
        self.assertEqual(profile.decode(), f"no_lbr\nboltedcollection\n1 {name} {offset} 4\n")
        self.assertIn(f"-> {name}+0x{offset} ", lbrctl("bat", program.elf, address).text)
        self.assertIn("sample", bolt.llvm_bolt(original.elf, profile).log)

    def test_another_variant_does_not_fit(self):
        original = fixtures.shapes()
        one, other = original.bolted(), original.bolted("-reorder-blocks=reverse")
        self.assertIn("do not fit", convert(one.elf, other.exact, status=1).stderr)
        runs = "".join(f"F {run}\n" for run in re.findall(r"^T \w+ (.*)", other.exact.read_text(), re.M))
        self.assertIn("do not fit", convert(one.elf, runs, status=1).stderr)
        self.assertTrue(Fdata(convert(other.elf, runs).stdout).branches)


class WrongTables(harness.TestCase):
    def setUp(self):
        self.program = fixtures.machine().bolted()
        self.bytes = self.program.elf.read_bytes()
        self.start, self.size = bat_section(self.program.elf)

    def refusal(self, payload):
        note = struct.pack("<III8s", 5, len(payload), 1, b"BOLT") + payload
        elf = self.bytes[: self.start] + note + self.bytes[self.start + len(note):]
        return convert(self.write("elf", elf), self.program.exact, status=1).stderr

    def test_no_table(self):
        original = fixtures.machine()
        bolt.llvm_bolt(original.elf, original.answer(original.exact), output=self.tmp / "elf")
        self.assertIn("--enable-bat", convert(self.tmp / "elf", self.program.exact, status=1).stderr)

    def test_the_layout_of_llvm_16(self):
        self.assertIn("unknown layout", self.refusal(struct.pack("<IQIIIIII", 1, 0x400000, 2, 0, 0, 8, 12, 0)))

    def test_cut_short(self):
        for length in (0, 1, 11, self.size // 2):
            self.assertIn("damaged", self.refusal(self.bytes[self.start + 20:][:length]))

    def test_stripped_file_takes_only_its_own_debug_file(self):
        other = fixtures.machine().bolted(*bolt.OPTIMIZE, "-reorder-blocks=reverse")
        run("llvm-strip-22", self.program.elf, "-o", self.tmp / "stripped")
        for name, program in (("own", self.program), ("other", other)):
            run("llvm-objcopy-22", "--only-keep-debug", program.elf, self.tmp / name)
        got = convert(self.tmp / "stripped", self.program.exact, "--symbols", self.tmp / "own").stdout
        self.assertSameLines(got, self.program.answer(self.program.exact))
        refusal = convert(self.tmp / "stripped", self.program.exact, "--symbols", self.tmp / "other", status=1)
        self.assertIn("another variant", refusal.stderr)


if __name__ == "__main__":
    harness.main()
