"""fdata and compressed files as inputs of convert and push."""
import gzip
import json
import random

from lib import bolt, fixtures, harness
from lib.bolt import Fdata
from lib.harness import convert, lbrctl, run

SMALL = """
int main(void)
{
    volatile int sum = 0;
    for (int i = 0; i < 10000; i++) {
        if (i % 3) sum += 1; else sum -= 2;
        if (i % 5) sum += 3; else sum -= 4;
        if (i % 7) sum += 5; else sum -= 6;
    }
}
"""


def instrumented(program):
    """The path of the profile that an instrumented copy of the program writes."""
    def make(path):
        copy = path.with_name("instrumented")
        run("llvm-bolt-22", program.elf, "-instrument", f"-instrumentation-file={path}", "-o", copy)
        run(copy, input=program.input)

    return fixtures.cached("instrumented.fdata", [program.elf, program.input], make)


def records(text):
    return sorted(harness.as_bytes(text).splitlines())


def zstd(data):
    return run("zstd", "-c", input=data).stdout


class RoundTrip(harness.TestCase):
    def test_the_fdata_of_perf2bolt_comes_back_whole(self):
        arm = fixtures.shapes(fixtures.AARCH64_GXX)
        for program in (fixtures.machine(), fixtures.shapes(), fixtures.sqlite(), arm):
            for profile in (program.exact, program.sampled, fixtures.made_up(program)):
                with self.subTest(elf=program.elf, profile=profile.name):
                    want = program.answer(profile)
                    self.assertSameLines(convert(program.elf, self.write("in", want)).stdout, want)

    def test_any_part_of_the_records_comes_back_with_any_counts(self):
        program, dice = fixtures.sqlite(), random.Random(1)
        lines = [line.rsplit(" ", 2)[0] for line in program.answer(program.exact).decode().splitlines()]
        for share in (2, 10):
            counts = (0, 1, 7, 1000, 2**40, 2**63 - 1)
            want = "".join(f"{line} 0 {dice.choice(counts)}\n" for line in dice.sample(lines, len(lines) // share))
            self.assertEqual(records(convert(program.elf, want).stdout), records(want))

    def test_an_instrumented_profile_makes_the_same_program(self):
        program = fixtures.sqlite()
        daemon = self.start_daemon()
        daemon.lbrctl("push", "--binary", program.elf, instrumented(program))
        exported = daemon.lbrctl("export", program.elf)
        self.assertIn("an estimated", exported.stderr)
        for name, profile in (("want", instrumented(program)), ("got", exported.stdout)):
            verdict = bolt.llvm_bolt(program.elf, profile, *bolt.OPTIMIZE, "-bolt-info=0", output=self.tmp / name)
            self.assertEqual(verdict.stale, 0)
        self.assertTrue((self.tmp / "got").read_bytes() == (self.tmp / "want").read_bytes())

    def test_a_jump_between_fragments_comes_back_and_is_carried_with_its_true_target(self):
        program = fixtures.machine()
        exact = Fdata(program.answer(program.exact)).branches
        jumps = {(a, b): n for (a, b), n in exact.items() if a.name != b.name and ".cold" in a.name and b.offset}
        self.assertTrue(jumps)
        text = "".join(f"1 {a.name} {a.offset:x} 1 {b.name} 0 {n.mispredicts} {n.count}\n"
                       for (a, b), n in jumps.items())
        daemon = self.start_daemon()
        daemon.lbrctl("push", "--binary", program.elf, self.write("in", text))
        self.assertEqual(records(daemon.lbrctl("export", program.elf).stdout), records(text))
        carried = Fdata(daemon.lbrctl("export", program.elf, "--onto", program.elf).stdout).branches
        self.assertEqual({edge: carried[edge] for edge in jumps}, jumps)

    def test_plain_samples_and_memory_samples(self):
        program = fixtures.sqlite()
        text = "no_lbr cycles:u:\n1 main 0 7\n1 sqlite3_exec 0 2\n4 main 0 4 sqlite3_version 1 3\n"
        self.assertEqual(convert(program.elf, text, "--no-infer").text, text)

    def test_a_bolted_collection_becomes_a_profile_of_the_original(self):
        for program in (fixtures.sqlite(), fixtures.shapes()):
            bolted = program.bolted()
            collection = self.write("in", bolted.answer(bolted.exact))
            self.assertEqual(Fdata(collection.read_bytes()).headers, ["boltedcollection"])
            got = convert(program.elf, collection, "--max-misfit", "0.1").stdout
            self.assertEqual(bolt.llvm_bolt(program.elf, got).stale, 0)
            got, want = Fdata(got).branches, Fdata(program.answer(program.exact)).branches
            shared = sum(min(counts.count, want[edge].count) for edge, counts in got.items() if edge in want)
            self.assertGreater(shared / sum(counts.count for counts in want.values()), 0.97)
            self.assertIn("name the original", convert(bolted.elf, collection, status=1).stderr)

    def test_blocks_are_covered_as_often_as_they_ran(self):
        program = fixtures.sqlite()
        daemon = self.start_daemon()
        hottest = []
        for label, profile in (("a=traces", program.exact), ("a=fdata", instrumented(program))):
            daemon.lbrctl("push", "--binary", program.elf, "-l", label, profile)
            rows = daemon.lbrctl("top", program.elf, "-l", label, "--json", "-n", 5).json()
            hottest.append({row["symbol"]: row["bytes"] for row in rows})
        self.assertEqual(hottest[0].keys(), hottest[1].keys())
        for symbol, executed in hottest[0].items():
            self.assertAlmostEqual(hottest[1][symbol] / executed, 1, delta=0.1)

    def test_only_complete_counts_weigh_the_time_of_so_many_branches(self):
        program = fixtures.sqlite()
        sampled = self.write("sampled", program.answer(program.sampled))
        small = fixtures.build("small", {"small.c": SMALL}, "gcc", "-O0")
        for elf, fdata, branch_s in ((program.elf, instrumented(program), 2e-9), (program.elf, sampled, 1 / 4000 / 32),
                                     (small.elf, instrumented(small), 2e-9)):
            convert(elf, fdata, "--summary", self.tmp / "summary")
            source, = json.loads((self.tmp / "summary").read_text())["sources"]
            self.assertAlmostEqual(source["cpu_seconds"] / source["count"] / branch_s, 1, places=3)
            self.assertTrue(source["cpu_is_estimated"])

    def test_a_whole_run_leaves_no_work_unseen(self):
        program = fixtures.sqlite()
        fdata = self.write("in", program.answer(program.exact))
        self.assertRegex(convert(program.elf, fdata).stderr, r" 0\.\d% of the work unseen")

    def test_it_is_carried_like_the_traces_that_it_was_made_of(self):
        old, new = fixtures.machine(), fixtures.machine("gcc", "-falign-functions=64", "-falign-loops=32")
        fdata = self.write("in", old.answer(old.exact))
        carried = [convert(old.elf, profile, "--onto", new.elf).stdout for profile in (fdata, old.exact)]
        self.assertSameLines(*carried)


class Refusals(harness.TestCase):
    def test_names_that_the_binary_lacks_are_misfits(self):
        program = fixtures.machine()
        daemon = self.start_daemon()
        for label, text in (
            ("a=1", "0 [unknown] 0 1 main 0 0 3\n1 gone 4 1 gone 9 0 1\n"),
            ("a=2", "no_lbr\n1 main 0 3\n1 gone 4 1\n"),
        ):
            pushed = daemon.lbrctl("push", "--binary", program.elf, "-l", label, "-", input=text)
            self.assertIn("no function 'gone'", pushed.stderr)
            refusal = daemon.lbrctl("export", program.elf, "-l", label, status=1)
            self.assertIn("25.0% of the counts do not fit", refusal.stderr)
            self.assertIn("main", daemon.lbrctl("export", program.elf, "-l", label, "--max-misfit", 30).text)

    def test_the_fdata_of_another_build_does_not_fit(self):
        old, new = fixtures.machine(), fixtures.machine("gcc", "-O1")
        self.assertIn("do not fit", convert(new.elf, self.write("in", old.answer(old.exact)), status=1).stderr)

    def test_a_push_needs_the_symbols_in_that_file(self):
        program = fixtures.machine()
        run("strip", program.elf, "-o", self.tmp / "stripped")
        fdata = self.write("in", program.answer(program.exact))
        refusal = self.start_daemon().lbrctl("push", "--binary", self.tmp / "stripped", fdata, status=1)
        self.assertIn("give it the unstripped file", refusal.stderr)

    def test_a_push_needs_the_elf_file(self):
        daemon = self.start_daemon()
        for options in ((), ("--binary-id", "abcd1234")):
            refusal = daemon.lbrctl("push", *options, "-", input="1 main 0 1 main 4 0 1\n", status=2)
            self.assertIn("give --binary ELF", refusal.stderr)


class Compressed(harness.TestCase):
    def inputs(self, program):
        fdata = self.write("fdata", program.answer(program.exact))
        script = run("perf", "script", "-f", "-i", program.perf_data, "-F", "pid,brstack", "--show-mmap-events").stdout
        return program.exact, program.perf_data, fdata, self.write("script", script)

    def test_every_kind_of_input_from_a_file_or_a_pipe_and_in_several_frames(self):
        program = fixtures.sqlite()
        for path in self.inputs(program):
            want, data = convert(program.elf, path).stdout, path.read_bytes()
            for pack in (lambda data: gzip.compress(data, 1), zstd):
                with self.subTest(path.name):
                    self.assertSameLines(convert(program.elf, self.write("packed", pack(data))).stdout, want)
                    frames = pack(data[:1001]) + pack(data[1001:])
                    self.assertSameLines(lbrctl("convert", program.elf, "-p", "-", input=frames).stdout, want)

    def test_cut_or_damaged_compression_is_an_error(self):
        program = fixtures.machine()
        for pack in (gzip.compress, zstd):
            packed = pack(program.exact.read_bytes())
            for data, cause in (
                (packed[:-1], "is cut off"),
                (packed[:len(packed) // 2], "is cut off"),
                (packed[:-2] + bytes([packed[-2] ^ 1]) + packed[-1:], "cannot decompress"),
            ):
                refusal = convert(program.elf, self.write("packed", data), status=1)
                self.assertRegex(refusal.stderr, f"packed: .*{cause}")

    def test_the_whole_records_of_a_cut_recording_can_be_kept(self):
        program = fixtures.sqlite()
        packed = gzip.compress(program.perf_data.read_bytes(), 1)
        kept = convert(program.elf, self.write("packed", packed[:len(packed) // 2]), "--keep-partial").stdout
        self.assertTrue(0 < Fdata(kept).total() < Fdata(convert(program.elf, program.perf_data).stdout).total())

    def test_a_bad_line_stops_the_decompression(self):
        packed = self.write("packed", zstd(b"nonsense\n" + b"S 1 1\n" * 5000000))
        self.assertIn("line 1: 'nonsense'", convert(fixtures.machine().elf, packed, status=1).stderr)


if __name__ == "__main__":
    harness.main()
