"""One profile from all that a fleet ran: weights, programs, selectors, the summary and the gates."""
import json
import random
import re
import shutil
import time

from lib import bolt, fixtures, harness
from lib.bolt import Fdata
from lib.harness import batch, convert, lbrctl
from lib.perfdata import Recording
from lib.recorded import BIAS, PLAIN, Tiny

DAY, SECOND = 86400, 10**9

TWINS = """
#include <stdio.h>
#define WORK(name, seed) __attribute__((noinline)) unsigned name(unsigned x) { \\
    for (int i = 0; i < 20000; i++) { x = x * 31 + seed; if (x >> 9 & 1) __asm__ volatile("nop; nop"); } return x; }
WORK(alpha, 3) WORK(beta, 5)
int main(void) { return !(getchar() == 'a' ? alpha(1) : beta(1)); }
"""

LOOP = """
int main(void) {
    for (volatile int i = 0; i < 30001; i++) if (i % 3) __asm__ volatile(".fill 40, 1, 0x90");
    return 0;
}
"""

OWN_MAINS = ("""
int main(int argc, char **argv) { for (int i = 0; i < 50; i++) argc += library(i); return argc == 7; }
""", """
#include <stdio.h>
#include <string.h>
__attribute__((noinline)) static void serve(const char *line) {
    if (strchr(line, '#')) puts(line); else fprintf(stderr, "%d\\n", library(strlen(line))); }
int main(void) { char line[80] = "x"; do serve(line); while (fgets(line, 80, stdin)); return 0; }
""")
LIBRARY = "int library(int x) { for (int i = 0; i < 9999; i++) x = x & 1 ? 3 * x + 1 : x / 2 + i; return x & 1; }"


def twins(workload):
    """One program with two workloads that take equally long and share no hot code."""
    return fixtures.build("twins", {"twins.c": TWINS}, input=workload.encode())


def rebuild(number, *flags):
    return fixtures.machine("gcc", f"-Wl,--build-id=0x{2 * number:040x}", *flags)


def traces(program):
    return [row for row in map(str.split, program.exact.read_text().splitlines()) if row[0] == "T"]


def samples(program, count, event="cpu-clock:u"):
    """As a timer might take them: at either end of a run."""
    rows, generator = [row for row in traces(program) if row[2] != "0" != row[3]], random.Random(count)
    drawn = generator.choices(rows, [int(row[4]) for row in rows], k=count)
    return f"E {event}\n" + "".join(f"S {generator.choice(row[2:4])} 1\n" for row in drawn)


def work(fdata, function):
    return sum(counts.count for (source, _), counts in fdata.branches.items() if source.name == function)


class Fleet(harness.TestCase):
    def setUp(self):
        self.daemon = self.start_daemon()

    def push(self, program, records=None, *attributes):
        binary = self.daemon.lbrctl("add", program.elf).text.split()[0]
        with self.daemon.ingest() as ingest:
            self.assertRegex(ingest.ask(batch(binary, records or program.exact.read_text(), *attributes)), "^OK")

    def export(self, *options):
        """The profile's bytes; the summaries are left in `text` and `summary`."""
        result = self.daemon.lbrctl("export", *options, "--summary", self.tmp / "summary")
        self.text, self.summary = result.stderr, json.loads((self.tmp / "summary").read_text())
        return result.stdout

    def refusal(self, *options, status=1):
        return self.daemon.lbrctl("export", *options, status=status).stderr

    def shares(self):
        return [round(source["share_percent"]) for source in self.summary["sources"]]


class Weights(Fleet):
    def alpha_share(self, *options):
        fdata = Fdata(self.export(twins("a").elf, *options))
        return 100 * work(fdata, "alpha") / (work(fdata, "alpha") + work(fdata, "beta"))

    def test_nine_tenths_of_the_time_get_nine_tenths_of_the_weight(self):
        a, b = twins("a"), twins("b")
        forms = (lambda program: None, lambda program: samples(program, 900), lambda program: samples(program, 9999))
        for first, of_a in enumerate(forms):
            for second, of_b in enumerate(forms):
                with self.subTest(first=first, second=second):
                    self.push(a, of_a(a), f"cpu={9 * SECOND}", f"label.case={first}{second}")
                    self.push(b, of_b(b), f"cpu={SECOND}", f"label.case={first}{second}")
                    self.assertAlmostEqual(self.alpha_share("-l", f"case={first}{second}"), 90, delta=2)

    def test_a_variant_weighs_by_its_time_although_it_takes_fewer_branches(self):
        def edges(*options):
            return Fdata(self.export("--onto", original.elf, *options)).total()

        original = fixtures.sqlite()
        self.push(original, None, f"cpu={SECOND}", "label.file=original")
        self.push(original.bolted(), None, f"cpu={9 * SECOND}")
        self.assertAlmostEqual(edges() / edges("-lfile=original"), 10, delta=0.4)

    def test_samples_at_a_high_rate_keep_their_detail_beside_a_low_one(self):
        program = fixtures.sqlite()
        self.push(program, samples(program, 5000), f"cpu={SECOND}")
        alone = Fdata(self.export(program.elf))
        self.push(program, samples(program, 100), f"cpu={9 * SECOND}")
        self.assertGreaterEqual(set(Fdata(self.export(program.elf)).branches), set(alone.branches))

    def test_views_say_when_their_counts_are_scaled(self):
        program = twins("a")
        for seconds, is_scaled in ((1, False), (1, False), (8, True)):
            self.push(program, samples(program, 500), f"cpu={seconds * SECOND}")
            texts = [self.daemon.lbrctl(view, program.elf, *more).text
                     for view, *more in (["top"], ["annotate", "alpha"], ["heatmap"])]
            texts.append(self.daemon.get(f"/binaries/{program.build_id}").text)
            self.assertEqual(["counts are scaled" in text for text in texts], [is_scaled] * 4)

    def test_branches_at_one_rate_keep_the_bytes_of_perf2bolt(self):
        program = fixtures.machine()
        for attributes in ([f"cpu={SECOND}"], [f"cpu={SECOND * 11 // 10}", "label.host=b"], []):
            self.push(program, None, *attributes)
        thrice = self.write("thrice", 3 * program.exact.read_text())
        self.assertSameLines(self.export(program.elf), program.answer(thrice))

    def test_close_rates_keep_their_true_times(self):
        for number, tenths in ((1, 10), (1, 11), (2, 12)):
            self.push(rebuild(number), None, f"cpu={SECOND * tenths // 10}", f"label.host={tenths}")
        self.export("--onto", rebuild(3).elf, "--half-life=off")
        self.assertEqual([round(source["cpu_seconds"], 3) for source in self.summary["sources"]], [2.1, 1.2])

    def test_a_few_strays_displace_nothing(self):
        program = fixtures.machine()
        self.push(program, samples(program, 20000))
        alone = Fdata(self.export(program.elf))
        rarest = sorted(traces(program), key=lambda row: int(row[4]))[:3]
        self.push(program, "".join(" ".join(row) + "\n" for row in rarest), f"time={int(time.time()) - 20 * DAY}")
        self.assertGreaterEqual(set(Fdata(self.export(program.elf)).branches), set(alone.branches))
        self.assertEqual(self.shares(), [100, 0])
        for options in (["--no-infer"], ["--format=preagg"]):
            self.assertRegex(self.export(program.elf, *options), b"^(no_lbr|E) cpu-clock")
            self.assertRegex(self.text, "left out <0.1%: .* --branches")
            self.assertEqual(len(self.summary["sources"]), 1)
        self.assertLess(len(Fdata(self.export(program.elf, "--branches")).branches), 20)

    def test_a_canary_of_the_original_joins_the_bolted_fleet(self):
        original = fixtures.sqlite()
        self.push(original.bolted())
        self.push(original.bolted(), samples(original.bolted(), 5000))
        self.push(original, samples(original, 1))
        profile = self.export(original.elf)
        self.assertEqual(len(self.summary["sources"]), 3)
        verdict = bolt.llvm_bolt(original.elf, profile, *bolt.OPTIMIZE)
        self.assertEqual(verdict.stale, 0)
        self.assertGreater(verdict.profiled, 300)

    def test_thick_branches_decide_the_odds(self):
        program = twins("a")
        measured = Fdata(program.answer(program.exact))
        hottest = max(traces(program), key=lambda row: int(row[4]))
        self.push(program, None, f"cpu={SECOND}")
        self.push(program, f"S {hottest[2]} 5000\n", f"cpu={9 * SECOND}")
        blended = Fdata(self.export(program.elf))
        for edge, counts in measured.branches.items():
            if edge[0].name == "alpha":
                self.assertAlmostEqual(blended.branches[edge].count / work(blended, "alpha"),
                                       counts.count / work(measured, "alpha"), delta=0.01)

    def test_the_summary_names_an_event_as_it_is_typed(self):
        self.push(fixtures.machine(), samples(fixtures.machine(), 100, "cpu-clock:u:"))
        self.export(fixtures.machine().elf)
        self.assertIn("100 samples of cpu-clock:u, ", self.text)

    def test_time_and_cycles_are_one_event_and_misses_another(self):
        program = fixtures.machine()
        spellings = ("cpu-clock:u", "cpu-clock:uH", "cycles:P", "cpu_atom/cycles/u", "cpu/cpu-cycles,period=9/",
                     "armv8_pmuv3_0/cpu_cycles/", "task-clock", "ls_not_halted_cyc:u")
        others = ("cache-misses:u", "stalled-cycles-frontend", "l1d_pend_miss.pending_cycles")
        for event in spellings + others:
            self.push(program, samples(program, 100, event))
        self.assertEqual(Fdata(self.export(program.elf, "--no-infer")).total(), 100 * len(spellings))
        self.assertEqual({source["event"] for source in self.summary["left_out"]}, set(others))
        self.assertRegex(self.export(program.elf, "--event", others[0]), b"^no_lbr cache-misses")

    def test_share_overrides_the_time(self):
        a, b = twins("a"), twins("b")
        self.push(a, None, f"cpu={99 * SECOND}", "label.service=a:1")
        self.push(b, samples(b, 3000), f"cpu={SECOND}", "label.service=b")
        for options, want in ((["service=a:1:30"], 30), (["service=b:25%", "service=a:1:75"], 75),
                              (["service=b:100"], 0)):
            self.assertAlmostEqual(self.alpha_share(*(f"--share={each}" for each in options)), want, delta=1)
        self.assertIn("no traces", self.refusal(a.elf, "--share=service=c:10"))
        for wrong in (["service=b"], ["service=b:101"], ["a=b:60", "a=c:60"], ["a=b:1", "a=b:2"], ["a!=b:5"]):
            self.refusal(*(f"--share={each}" for each in wrong), status=2)

    def test_share_is_met_although_some_of_its_traces_are_left_out(self):
        self.push(rebuild(1), None, f"cpu={SECOND}", "label.service=a")
        self.push(rebuild(2), None, f"cpu={SECOND}", "label.service=b")
        for service in "ac":
            self.push(fixtures.machine(fixtures.AARCH64_GCC), None, f"cpu={9 * SECOND}", f"label.service={service}")
        self.export("--onto", rebuild(3).elf, "--share=service=a:70")
        self.assertEqual((self.shares(), self.summary["sources"][0]["id"]), ([70, 30], rebuild(1).build_id))
        self.assertIn("are left out", self.refusal("--onto", rebuild(3).elf, "--share=service=c:70"))

    def test_either_and_not(self):
        program = fixtures.machine()
        for number, labels in enumerate((["zone=a", "tier=web"], ["zone=b", "tier=web"], ["zone=c"], [])):
            self.push(program, samples(program, 1 << number), *(f"label.{label}" for label in labels))
        for selector, want in (("zone=a zone=c", 5), ("zone!=a", 14), ("zone!=a zone!=c", 10), ("zone!=x", 15),
                               ("zone=c zone=b tier=web", 2), ("zone=a zone=b zone!=a", 2), ("tier!=web", 12)):
            profile = self.export(program.elf, "--no-infer", *(f"-l{term}" for term in selector.split()))
            self.assertEqual(Fdata(profile).total(), want, selector)
        sides = self.daemon.lbrctl("diff", "-lzone=a", "-lzone=b", "-ltier!=db", "--base-label=zone!=a").stderr
        self.assertRegex(sides, "before: .* 3 batches.*\nafter: .* 2 batches")
        self.daemon.lbrctl("push", "--binary", program.elf, "-l", "zone!=a", program.exact, status=2)


class Programs(Fleet):
    def setUp(self):
        super().setUp()
        self.now, self.target = int(time.time()), rebuild(99)

    def push_build(self, number, days, records=None):
        self.push(rebuild(number), records or rebuild(1).exact.read_text(), f"time={self.now - days * DAY}")

    def push_as(self, program, name, *options):
        elf = shutil.copy(program.elf, self.tmp / name)
        self.daemon.lbrctl("push", "--binary", elf, *options, program.exact)

    def used(self):
        return {source["id"] for source in self.summary["sources"]}

    def test_older_builds_fade_and_the_oldest_stay_closed(self):
        for number, days in ((1, 0), (2, 7), (3, 14), (4, 80)):
            self.push_build(number, days)
        self.export("--onto", self.target.elf)
        self.assertEqual(self.shares(), [57, 29, 14])
        self.assertEqual(self.daemon.metric("lbrd_cache_misses_total"), 4)
        self.assertEqual([source["id"] for source in self.summary["left_out"]], [rebuild(4).build_id])
        self.export("--onto", self.target.elf, "--half-life=off")
        self.assertEqual(self.shares(), [25] * 4)
        self.export("--onto", self.target.elf, "--half-life=1d")
        self.assertEqual(self.shares(), [100])

    def test_a_build_fades_by_the_time_of_its_traces_and_not_by_their_counts(self):
        self.push(rebuild(1), None, f"cpu={SECOND // 100}", f"time={self.now - 70 * DAY}")
        for number in (1, 2):
            self.push(rebuild(number), samples(rebuild(1), 20), f"cpu={SECOND}", f"time={self.now}")
        self.export("--onto", self.target.elf)
        self.assertAlmostEqual(self.shares()[0], 50, delta=1)
        self.assertEqual(self.summary["left_out"], [])

    def test_a_bad_build_is_left_out_until_it_is_most_of_the_weight(self):
        self.push_build(1, 1)
        stripped, wrong = shutil.copy(rebuild(2).elf, self.tmp), fixtures.machine("gcc", "-O1").sampled.read_text()
        harness.run("strip", stripped)
        self.push(fixtures.Program(stripped), samples(rebuild(1), 1))
        self.push_build(3, 0, wrong)
        bolted = shutil.copy(rebuild(4).bolted().elf, self.tmp / "machine")
        self.push(fixtures.Program(bolted), samples(rebuild(4).bolted(), 9))
        self.assertSameLines(self.export("--onto", self.target.elf), rebuild(1).answer(rebuild(1).exact))
        reasons = {source["id"][:40]: source["reason"] for source in self.summary["left_out"] if source["is_lost"]}
        self.assertIn("lbrctl add", reasons[rebuild(2).build_id])
        self.assertIn("do not fit", reasons[rebuild(3).build_id])
        self.assertIn("needs the original", reasons[rebuild(4).bolted().build_id])
        self.push(rebuild(3), wrong, "weight=1000")
        self.assertRegex(self.refusal("--onto", self.target.elf), f"of the weight is lost.*{rebuild(3).build_id}")

    def test_the_summary_is_short_and_whole(self):
        for number in range(1, 21):
            self.push_build(number, 0)
        self.push(fixtures.machine(fixtures.AARCH64_GCC))
        self.export("--onto", self.target.elf)
        self.assertEqual((len(self.summary["sources"]), len(self.summary["left_out"])), (20, 1))
        self.assertEqual(self.daemon.metric("lbrd_cache_binaries") - 1, 16)
        self.assertRegex(self.text, r"(?s)used 60.0%: 12 more.*\nleft out .*AArch64.*\nprofile: [^\n]*\n$")
        self.assertLess(len(self.text.splitlines()), 25)

    def test_a_build_belongs_to_each_of_its_names_or_to_its_program(self):
        self.push_as(rebuild(1), "machine.unstripped")
        self.push_as(rebuild(1), "machine")
        self.push_as(rebuild(2), "machine", "--program", "other")
        self.push_as(rebuild(2).bolted(), "machine")
        self.push_as(rebuild(3), "renamed", "--program", "other")
        self.export("--onto", self.target.elf)
        self.assertEqual(self.used(), {rebuild(1).build_id})
        self.export("--onto", self.target.elf, "--program", "other")
        self.assertEqual({each[:39] for each in self.used()}, {rebuild(n).build_id[:39] for n in (2, 3)})
        self.assertEqual(len(self.used()), 3)
        self.assertIn("no build named none", self.refusal("--onto", self.target.elf, "--program", "none"))

    def test_a_stored_target_takes_the_name_that_it_is_given_under(self):
        self.push_build(1, 0)
        self.daemon.lbrctl("add", shutil.copy(self.target.elf, self.tmp / "candidate"))
        self.export("--onto", self.target.elf)
        self.assertEqual(self.used(), {rebuild(1).build_id})

    def test_the_name_of_a_bolted_file_means_that_file_whatever_id_its_traces_had(self):
        original, bolted = rebuild(1), rebuild(1).bolted()
        self.push(original)
        self.push_as(bolted, "fast")
        with self.daemon.ingest() as ingest:
            bare = self.daemon.lbrctl("id", bolted.elf).text.split("-")[0]
            self.assertRegex(ingest.ask(batch(bare, bolted.exact.read_text(), "name=fast")), "^OK")
        self.assertEqual(self.export("fast", "--format=yaml"), self.export(bolted.elf, "--format=yaml"))
        self.assertNotIn(original.build_id, self.used())

    def test_batches_under_a_bare_build_id_count_for_their_own_kind(self):
        bolted = rebuild(1).bolted()
        self.push(bolted, None, f"time={self.now}")
        bare = self.daemon.lbrctl("id", bolted.elf).text.split("-")[0]
        with self.daemon.ingest() as ingest:
            self.assertRegex(ingest.ask(batch(bare, samples(bolted, 50), f"time={self.now - 3 * DAY}")), "^OK")
        self.export(bolted.elf)
        self.assertEqual({each["kind"]: (each["batches"], each["first"] == each["last"], "note" in each)
                          for each in self.summary["sources"]},
                         {"branches": (1, True, False), "samples": (1, True, True)})

    def test_a_format_of_addresses_asks_between_a_build_and_its_variant(self):
        self.push_as(rebuild(1), "machine", "-lfile=original")
        self.push_as(rebuild(1).bolted(), "machine")
        self.assertIn("give the path or id", self.refusal("machine", "--format=preagg"))
        self.export("machine", "--format=preagg", "-lfile=original")
        self.assertEqual(self.used(), {rebuild(1).build_id})

    def test_libraries_of_one_soname_are_one_program(self):
        def library(version):
            flags = ("-shared", "-fPIC", "-Wl,-soname,libwork.so.1", f"-Wl,--build-id=0x{2 * version:040x}")
            return fixtures.build(f"libwork.so.1.{version}", {"library.c": LIBRARY}, "gcc", *flags)

        address = re.search(r"(\w+) T library", harness.run("nm", library(1).elf).text)[1]
        self.push(library(1), f"S {address} 100\n")
        self.export("--onto", library(2).elf)
        self.assertEqual(self.used(), {library(1).build_id})

    def test_a_view_takes_the_newest_build_and_an_export_asks(self):
        self.push_build(1, 9)
        self.push_build(2, 3)
        self.push_build(1, 0)
        self.daemon.lbrctl("add", self.target.elf)
        for view in ("top", "heatmap"):
            self.assertIn(rebuild(2).build_id, self.daemon.lbrctl(view, "machine").stderr)
        self.assertIn(rebuild(2).build_id, self.daemon.get("/binaries/machine").text)
        self.assertEqual(len(re.findall("[0-9a-f]{40}", self.refusal("machine"))), 2)
        self.export("machine", "--format=symbol-order")
        self.assertEqual(self.used(), {rebuild(2).build_id})
        self.export("machine", "--since=1d")
        self.assertEqual(self.used(), {rebuild(1).build_id})

    def test_other_compiler_flags_make_no_other_program(self):
        self.push(fixtures.machine("gcc", "-O0"))
        self.export("--onto", fixtures.machine("gcc", "-O2", "-fno-inline").elf)
        self.assertEqual(self.shares(), [100])

    def test_programs_that_share_a_name_and_a_library_are_not_summed(self):
        def server(main, edit=""):
            source = "int library(int);\n" + main.replace("return", f"{edit} return")
            return fixtures.build("server", {"main.c": source, "library.c": LIBRARY}, "gcc", "-g")

        for main in OWN_MAINS:
            self.push(server(main))
        for main in OWN_MAINS:
            self.export("--onto", server(main, "library(3);").elf)
            self.assertEqual(self.used(), {server(main).build_id})
            self.assertIn("another program", self.summary["left_out"][0]["reason"])
        self.export("server", "--format=llvm-text")
        self.assertEqual(len(self.used()), 1)
        self.daemon.lbrctl("add", "--program=server", *(server(main).elf for main in OWN_MAINS))
        self.export("--onto", server(OWN_MAINS[0], "library(3);").elf)
        self.assertEqual(len(self.used()), 2)


class Repeats(Fleet):
    def test_a_push_takes_each_binary_that_it_is_given(self):
        programs, recording = [Tiny(f"-Wl,--build-id=0x{2 * pid:040x}") for pid in (1, 2, 3)], Recording(PLAIN)
        for pid, tiny in enumerate(programs, 1):
            recording.exec(pid)
            recording.load(pid, tiny.elf, BIAS, inode=True)
            for _ in range(pid):
                recording.sample(pid, ip=BIAS + tiny.main)
        self.daemon.lbrctl("push", *(f"--binary={tiny.elf}" for tiny in programs[:2]), "-", input=recording.pipe())
        for count, tiny in enumerate(programs[:2], 1):
            self.assertEqual(Fdata(self.export(tiny.elf, "--no-infer")).total(), count)
        self.assertIn("no traces", self.refusal(programs[2].build_id))

    def test_no_value_is_dropped_for_a_later_one(self):
        for options in (["--since=1d", "--since=2d"], ["-oa", "--output=b"], ["--dir=other"]):
            self.assertIn("is given twice", self.refusal(*options, status=2))
        for options in (["-o", self.tmp / "a", "--summary", self.tmp / "a"], ["--summary=-"]):
            self.assertIn("would both go to", self.refusal(*options, status=2))
        self.assertIn("no binary has traces", self.refusal("--since=1d", "--since=1d", "--dir", self.daemon.dir))
        self.assertIn("is given twice", self.daemon.get("/v1/profile?since=1d&since=2d").text)
        for option in ("--config", "--dir"):
            said = harness.run(harness.LBRD, "--check-config", option, self.tmp / "a", option, self.tmp / "b", status=2)
            self.assertIn("is given twice", said.stderr)


class Gates(harness.TestCase):
    def summary(self, program, records):
        convert(program.elf, records, "--summary", self.tmp / "summary")
        return json.loads((self.tmp / "summary").read_text())

    def test_a_few_heavy_traces_are_not_ready(self):
        program = fixtures.machine()
        rows = sorted(traces(program), key=lambda row: -int(row[4]))
        for records in (
            "".join(f"T {' '.join(row[1:4])} {10**9 + i}\n" for i, row in enumerate(rows[:3])),
            "".join(f"T {' '.join(row[1:4])} {10**9 if i < 3 else 1}\n" for i, row in enumerate(rows[:3] + rows[-20:])),
            "".join(f"S {row[2]} {10**9}\n" for row in rows[:3]),
        ):
            self.assertFalse(self.summary(program, records)["is_ready"])
            self.assertIn("--max-unseen", convert(program.elf, records, "--min-density=60", status=1).stderr)
            convert(program.elf, records, "--min-density=60", "--max-unseen=100")
        self.assertTrue(self.summary(program, program.exact)["is_ready"])
        convert(program.elf, program.exact, "--min-density=60")

    def test_a_tiny_program_is_ready_once_it_has_enough(self):
        program = fixtures.build("loop", {"loop.c": LOOP})
        rows = [row for row in traces(program) if int(row[4]) > 1000]
        branches = "".join(" ".join(row) + "\n" for row in rows)
        places = sorted({place for row in rows for place in row[2:4]})
        self.assertLess(len(rows), 8)
        for records in (branches, "".join(f"S {place} {5000 + i}\n" for i, place in enumerate(places))):
            self.assertTrue(self.summary(program, records)["is_ready"])
            convert(program.elf, records, "--min-density=60")
        self.assertFalse(self.summary(program, f"S {places[0]} 1\nS {places[-1]} 2\n")["is_ready"])

    def test_a_limit_of_zero_is_named_as_that(self):
        program = fixtures.machine()
        said = convert(program.elf, samples(program, 20), "--max-unseen=0", status=1).stderr
        self.assertIn("--max-unseen allows 0%", said)

    def test_the_unseen_share_is_what_more_samples_find(self):
        program = fixtures.sqlite()
        thin, later = samples(program, 1000), samples(program, 20000)
        seen = {int(place, 16) // 32 for place in re.findall(r"^S (\w+)", thin, re.M)}
        new = sum(int(place, 16) // 32 not in seen for place in re.findall(r"^S (\w+)", later, re.M))
        summary = self.summary(program, thin)
        self.assertAlmostEqual(summary["unseen_percent"], new / 200, delta=4)
        self.assertEqual(self.summary(program, thin.replace(" 1\n", " 1000\n"))["unseen_percent"],
                         summary["unseen_percent"])
        self.assertTrue(self.summary(program, samples(program, int(2000 * summary["times_more"])))["is_ready"])

    def test_inferred_counts_add_no_density(self):
        program = fixtures.machine()
        density = [re.search(r"density \S+", convert(program.elf, samples(program, 500), *options).stderr)[0]
                   for options in ([], ["--no-infer"])]
        self.assertEqual(*density)

    def test_traces_that_lie_mostly_outside_are_a_misfit(self):
        program = fixtures.machine()
        inside = samples(program, 100)
        self.assertIn("do not fit", convert(program.elf, inside + "S 7f0000001000 101\n", status=1).stderr)
        convert(program.elf, inside + "S 7f0000001000 99\n")
        convert(program.elf, program.exact.read_text() + "B 0 0 999999999 0\n")
        original = fixtures.sqlite()
        lbrctl("convert", original.bolted().elf, "-p", original.exact, status=1)


if __name__ == "__main__":
    harness.main()
