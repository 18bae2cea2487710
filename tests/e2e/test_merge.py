"""lbrctl merge, and the stand-ins for merge-fdata and perf2bolt against the real tools."""
import gzip
import os
import random
from collections import Counter

from lib import fixtures, harness
from lib.harness import lbrctl, run

CLEAN = "0 [unknown] 0 1 a\\ b\\\\ 0 0 5\n1 #main 1a 1 foo/1 0 2 40\n4 foo/1 8 4 table 10 3\n"


def sorted_lines(data):
    return b"".join(sorted(data.splitlines(True)))


class Merge(harness.TestCase):
    def merged(self, *texts, **options):
        return lbrctl("merge", *(self.write(f"{i}.fdata", text) for i, text in enumerate(texts)), **options)

    def test_files_in_any_order_and_with_any_records(self):
        dice = random.Random(1)
        names = [f"f{'x' * dice.randrange(300)}{i}" for i in range(60)]
        keys = sorted({f"1 {dice.choice(names)} {dice.randrange(99):x} 1 {dice.choice(names)} 1" for _ in range(4000)})
        mispredicts, counts, texts = Counter(), Counter(), []
        for i in range(12):
            chosen = dice.choices(keys, k=3000) if i % 3 else [key for key in keys if dice.random() < 0.9]
            rows = [(key, dice.randrange(9), dice.randrange(10 ** dice.randrange(1, 20)) % 2**63) for key in chosen]
            for key, missed, count in rows:
                mispredicts[key] += missed
                counts[key] += count
            texts.append("".join("%s %d %d\n" % row for row in rows))
        want = sorted(f"{key} {mispredicts[key]} {min(count, 2**63 - 1)}\n" for key, count in counts.items())
        self.assertSameLines(self.merged(*texts).stdout, "".join(want))

    def test_files_as_people_save_them(self):
        for text in (
            CLEAN.replace("\n", "\r\n"),
            "\ufeff# a run\n\n" + CLEAN + "\n# the end",
            CLEAN.replace(" 1a ", "\t0X01A  ").replace("40\n", "040 # hot\n"),
            gzip.compress(CLEAN.encode()),
        ):
            self.assertEqual(self.merged(text).text, CLEAN)
            self.assertEqual(self.merged(CLEAN, text).text, self.merged(CLEAN, CLEAN).text)

    def test_a_file_that_is_cut_anywhere_is_named_with_its_line(self):
        output = self.write("out", "kept")
        for length in range(len(CLEAN)):
            if not CLEAN[:length].endswith("\n"):
                line = CLEAN[:length].count("\n") + 1
                cut = self.write("cut", CLEAN[:length])
                self.assertIn(f"cut: line {line}: ", lbrctl("merge", cut, "-o", output, status=1).stderr)
        self.assertEqual(output.read_text(), "kept")

    def test_bad_lines_far_into_a_file(self):
        for line, cause in (
            ("1 #main 1a 1 foo/1 0 2 -4", "'-4' is no count"),
            ("1 #main 1a 1 foo/1 0 2 9223372036854775808", "is no count"),
            ("1 #main 1a 1 foo/1 0 2", "cut off or malformed"),
            ("1 #main 1a 1 foo/1 0 2 4 4", "cut off or malformed"),
            ("1 main xyz 1 foo 0 0 1", "no hexadecimal offset"),
            ("1 main 1\0\0\0", "binary data"),
            ("no_lbr", "another kind"),
            ("1 " + "a" * 2**21, "over 1 MiB"),
        ):
            refusal = self.merged(CLEAN * 9000 + line + "\n", status=1)
            self.assertRegex(refusal.stderr, f"0.fdata: line 27001: .*{cause}")

    def test_headers(self):
        want = "no_lbr cycles:u\nboltedcollection\n1 a 0 3\n"
        self.assertEqual(self.merged("boltedcollection\nno_lbr\n1 a 0 1\n", want.replace("3", "2")).text, want)
        for other in (CLEAN, "no_lbr cycles:u\n1 a 0 1\n", want.replace("cycles", "cache-misses")):
            self.assertIn("cannot be summed", self.merged(want, other, status=1).stderr)

    def test_a_folder_does_not_count_the_result_of_an_earlier_merge(self):
        (self.tmp / "deep").mkdir()
        self.assertIn("holds no files", lbrctl("merge", self.tmp, status=1).stderr)
        self.write("deep/one", CLEAN)
        for _ in range(2):
            lbrctl("merge", self.tmp, "-o", self.tmp / "sum")
            self.assertEqual((self.tmp / "sum").read_text(), CLEAN)


class StandIns(harness.TestCase):
    def stand_in(self, *command, **options):
        return run(*command, env={"PATH": f"{harness.BUILD}/compat:{os.environ['PATH']}"}, cwd=self.tmp, **options)

    def assertLikeTheTool(self, tool, *arguments):
        """The same records, in the file `out` or else on standard output."""
        out = self.tmp / "out"
        results = []
        for name in (f"{tool}-22", tool):
            printed = self.stand_in(name, *arguments).stdout
            results.append(sorted_lines(out.read_bytes() if out.exists() else printed))
            out.unlink(missing_ok=True)
        self.assertSameLines(results[1], results[0])

    def test_merge_fdata(self):
        program = fixtures.sqlite()
        (self.tmp / "runs").mkdir()
        files = [self.write(f"runs/{p.name}.fdata", program.answer(p)) for p in (program.exact, program.sampled)]
        samples = [self.write(event, f"no_lbr {event}\n1 a 4 2\n") for event in ("cycles", "instructions")]
        self.write("list", "runs\n")
        for arguments in (files, ["-o", "out", "runs"], [*files, "--o=out", "-q"], samples, ["@list"]):
            with self.subTest(arguments):
                self.assertLikeTheTool("merge-fdata", *arguments)

    def test_perf2bolt(self):
        program = fixtures.sqlite()
        elf, data = program.elf, program.perf_data
        address = next(line for line in program.exact.read_text().splitlines() if line.startswith("T")).split()[2]
        mixed = self.write("mixed", f"{program.exact.read_text()}E cycles\nS {address} 3\n")
        for arguments in (
            [elf, "-p", data, "-o", "out", "-ignore-build-id"],
            [f"--perfdata={data}", "-o=out", "--ignore-build-id=true", elf, "-nl"],
            [elf, "--pa", "-p", mixed, "-o", "out"],
            [elf, "--pa", "-p", mixed, "-o", "out", "-ba"],
            [elf, "-pa", "-p", program.sampled, "-o", "out", "-impute-trace-fall-through", "-ba=0"],
            [elf, "-pa", "-p", self.write("empty", ""), "-o", "out"],
        ):
            with self.subTest(arguments):
                self.assertLikeTheTool("perf2bolt", *arguments)

    def test_what_is_not_supported_is_refused_by_name(self):
        program = fixtures.machine()
        usual = ["perf2bolt", program.elf, "-pa", "-p", program.exact, "-o", "out"]
        for command, cause in (
            (["merge-fdata", self.write("a.fdata", "---\nheader:\n"), "-o", "out"], "YAML"),
            (["merge-fdata", "missing", "-o", "out"], "missing"),
            (["merge-fdata"], "expected FILE"),
            ([*usual, "--itrace=i1us"], "-itrace"),
            ([*usual, "-ignore-interrupt-lbr=false"], "-ignore-interrupt-lbr=0"),
            ([*usual, "-profile-format=llvm"], "-profile-format=llvm"),
            ([*usual, "-p"], "-p needs a value"),
            (usual[:-2], "expected -o"),
        ):
            with self.subTest(command):
                result = self.stand_in(*command, status=1)
                self.assertIn(cause, result.stderr)
                self.assertFalse(result.stdout or (self.tmp / "out").exists())


if __name__ == "__main__":
    harness.main()
