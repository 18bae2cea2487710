"""top, annotate, heatmap and diff, judged by perf2bolt, llvm-bolt-heatmap and objdump."""
import html
import json
import os
import pty
import random
import re
import subprocess
import termios
from collections import Counter
from urllib.parse import urlencode
from xml.etree import ElementTree

from lib import bolt, fixtures, harness
from lib.harness import run

CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
COLOR = re.compile(r"\x1b\[[0-9;]*m")
COMMANDS = ("top",), ("annotate", "main"), ("heatmap",), ("diff", "--base-since", "0")


def build_with_symbols(name, symbols):
    functions = "".join(f'__attribute__((used)) static int f{i}(void) __asm__("{symbol}");\n'
                        f"static int f{i}(void) {{ return {i}; }}\n" for i, symbol in enumerate(symbols))
    return fixtures.build(name, {"main.c": f"{functions}int main(void) {{ return {ord(name[0])}; }}\n"})


def addresses_of(program):
    return {row[2]: row[0] for row in map(str.split, run("nm", program.elf).text.splitlines()) if len(row) == 3}


class Views(harness.TestCase):
    def setUp(self):
        self.daemon = self.start_daemon()

    def push(self, program, *options, text=None):
        profile = program.exact if text is None else self.write("profile", text)
        self.daemon.lbrctl("push", "--binary", program.elf, *options, profile)
        return program

    def show(self, *args):
        return self.daemon.lbrctl(*args, "--json").json()

    def top(self, program, *options):
        return {row["symbol"]: row for row in self.show("top", program.elf, "-n", "0", *options)}


class Top(Views):
    def test_calls_and_mispredictions_are_those_of_perf2bolt(self):
        program = fixtures.machine("clang-22")
        self.daemon.lbrctl("push", "--binary", program.elf, program.perf_data)
        calls, mispredicts = Counter(), Counter()
        for (source, target), counts in bolt.Fdata(program.answer(program.perf_data)).branches.items():
            calls[target.name] += counts.count if target.offset == 0 else 0
            mispredicts[source.name] += counts.mispredicts
        for measure, want in (("calls", calls), ("mispredicts", mispredicts)):
            rows = self.top(program, "--sort", measure)
            self.assertEqual({name: row[measure] for name, row in rows.items()},
                             {name: count for name, count in want.items() if count and name != "[unknown]"})
            self.assertEqual([row[measure] for row in rows.values()], sorted(want[name] for name in rows)[::-1])

    def test_cold_parts_count_for_their_function(self):
        program = self.push(fixtures.machine())
        self.assertIn(".cold", run("nm", program.elf).text)
        before, after = self.top(program), self.top(self.push(program.bolted()))
        self.assertFalse([name for name in [*before, *after] if ".cold" in name])
        self.assertAlmostEqual(sum(row["percent"] for row in before.values()), 100)
        self.assertEqual(*({row["name"].split("/")[0] for row in rows.values() if row["calls"] > 100}
                           for rows in (before, after)))

    def test_a_loop_to_the_first_instruction_is_no_call(self):
        program = self.push(fixtures.build("loop", {"loop.s": """
            .globl main
            .type main, @function
            main: mov $5, %edi; call spin; xor %eax, %eax; ret
            .size main, . - main
            .type spin, @function
            spin: dec %edi; jnz spin; ret
            .size spin, . - spin
            .section .note.GNU-stack, ""
        """}))
        self.assertEqual(self.top(program)["spin/1"]["calls"], 1)
        self.assertEqual(self.top(self.push(program.bolted()))["spin/1"]["calls"], 1)
        self.assertEqual(self.top(program)["spin/1"]["calls"], 2)

    def test_names_are_demangled(self):
        self.push(fixtures.shapes())
        self.assertIn("geometry::Square::area() const\n", self.daemon.lbrctl("top").text)

    def test_no_two_rows_look_the_same(self):
        prefix = f"_ZN90{90 * 'n'}"
        twins = [f"_ZN3app4pick17h{digit}123456789abcdefE" for digit in "01"]
        symbols = [f"{prefix}3getEv", f"{prefix}3setEv", f"_ZN90{90 * 'm'}3getEv", *twins]
        program = build_with_symbols("long", symbols)
        addresses = addresses_of(program)
        self.push(program, text="".join(f"S {addresses[symbol]} {9 - i}\n" for i, symbol in enumerate(symbols)))
        want = [f"{90 * 'n'}::get()", f"{90 * 'n'}::set()", f"{37 * 'm'}...",
                *(f"app::pick at {int(addresses[symbol], 16):#x}" for symbol in twins)]
        self.assertEqual([line[40:] for line in self.daemon.get("/v1/top?width=80").text.splitlines()[1:6]], want)
        self.assertIn(want[-1], self.daemon.get("/binaries/long").text)

    def test_template_arguments_are_folded_unless_they_tell_rows_apart(self):
        symbols = [f"_ZN3BoxI99{99 * 'n'}{type}E3{name}Ev" for type, name in (("i", "get"), ("i", "set"), ("c", "set"))]
        program = build_with_symbols("boxes", symbols)
        addresses = addresses_of(program)
        self.push(program, text="".join(f"S {addresses[symbol]} {9 - i}\n" for i, symbol in enumerate(symbols)))
        self.assertEqual([line[40:] for line in self.daemon.get("/v1/top?width=80").text.splitlines()[1:4]],
                         ["Box<>::get()", f"Box<{99 * 'n'}, int>::set()", f"Box<{99 * 'n'}, char>::set()"])
        self.assertIn("n, int>::get()", self.daemon.lbrctl("top").text)
        self.assertIn(">Box&#60;&#62;::get()<", self.daemon.get("/binaries/boxes").text)

    def test_a_search_keeps_the_shares(self):
        program = self.push(fixtures.shapes())
        want = {symbol: row for symbol, row in self.top(program).items() if "Square::" in row["name"]}
        self.assertTrue(want)
        self.assertEqual(self.top(program, "--search", "square::"), want)
        self.assertIn("No function with such a name", self.daemon.lbrctl("top", "--search", "pentagon").text)

    def test_batches_are_counted_at_any_rate(self):
        program = fixtures.machine()
        self.daemon.lbrctl("add", program.elf)
        with self.daemon.ingest() as ingest:
            for nanoseconds in (10**6, 10**9):
                ingest.ask(harness.batch(program.build_id, f"S {addresses_of(program)['main']} 9\n",
                                         f"cpu={nanoseconds}"))
        self.assertIn(" 2 batches from ", self.daemon.lbrctl("top").stderr)

    def test_traces_of_another_build_are_refused(self):
        program = self.push(fixtures.machine(), text=fixtures.machine("gcc", "-O1").exact.read_text())
        self.assertIn("do not fit", self.daemon.lbrctl("top", status=1).stderr)
        self.assertTrue(self.top(program, "--max-misfit", "100"))

    def test_bad_values_are_wrong_usage(self):
        for words in ("top --sort size", "top -n -1", "top --color loud", "heatmap --block-size 100",
                      "heatmap --format png", "top --since 24", "heatmap --format svg --json", "diff",
                      "annotate"):
            self.daemon.lbrctl(*words.split(), status=2)
        self.assertEqual(self.daemon.get("/v1/top?format=svg").status, 400)


class Annotate(Views):
    def test_counts_and_odds_are_those_of_the_traces(self):
        programs = fixtures.machine(), fixtures.machine().bolted(), fixtures.machine(fixtures.AARCH64_GCC)
        for program in map(self.push, programs):
            rows = [line.split() for line in program.exact.read_text().splitlines()]
            traces = [(*(int(field, 16) for field in row[1:4]), int(row[4])) for row in rows if row[0] != "B"]
            runs = [(start, end, count) for _, start, end, count in traces if end < 1 << 32]
            lines = self.show("annotate", program.elf, "interpret")["instructions"]
            self.assertGreater(len(lines), 20)
            starts = {line["address"] for line in lines if line["starts_block"]}
            jumps = re.findall(r"(?m)^(?:j|b\.|b |cb|tb).*(0x\w+)$", "\n".join(line["text"] for line in lines))
            self.assertLessEqual(set(jumps) & {line["address"] for line in lines}, starts)
            self.assertLess(len(starts), len(lines) / 2)
            for line in lines:
                address = int(line["address"], 16)
                self.assertEqual(line["count"], sum(count for start, end, count in runs if start <= address <= end))
                if "taken" in line["note"]:
                    self.assertEqual(line["branch"]["taken"], sum(t[3] for t in traces if t[0] == address))
                    self.assertEqual(line["branch"]["taken"] + line["branch"]["not_taken"], line["count"])

    def test_instructions_are_those_of_objdump(self):
        program = self.push(fixtures.build("odd", {"odd.c": r"""
            int counter;
            int main(int argc, char **argv) {
                if (argc > 9)
                    __asm__("vpternlogd $1, %zmm1, %zmm2, %zmm3; vpdpbusd %zmm1, %zmm2, %zmm3");
                __atomic_fetch_add(&counter, 1, __ATOMIC_SEQ_CST);
                return 0;
            }"""}))
        lines = self.show("annotate", "main")["instructions"]
        listing = run("objdump", "--no-show-raw-insn", "--disassemble=main", program.elf).text
        self.assertEqual([line["address"][2:] for line in lines], re.findall(r"^ +(\w+):", listing, re.M))
        self.assertRegex("\n".join(line["text"] for line in lines), r"(?m)^(\.byte 0x62, 0xf2|vpdpbusd)")
        self.assertTrue([line for line in lines if line["text"].startswith("lock ")])

    def test_a_function_is_found_by_any_of_its_names(self):
        program = self.push(fixtures.shapes())
        symbol = "_ZNK8geometry6Square4areaEv"
        address = int(self.top(program)[symbol]["address"], 16)
        for name in (symbol, "geometry::Square::area() const", "geometry::Square::area", "Square::area",
                     hex(address + 1)):
            self.assertEqual(self.show("annotate", name)["symbol"], symbol)
        self.assertIn("no function 'quare::area'", self.daemon.lbrctl("annotate", "quare::area", status=1).stderr)

    def test_a_name_may_lack_what_people_do_not_type(self):
        symbols = {"_ZN2ns3BoxIiE3getEv": ("Box::get", "ns::Box::get", "Box<int>::get()"),
                   "_ZN2ns3BoxIiEltEi": ("Box::operator<",),
                   "_ZN2ns4nameB5cxx11Ev": ("ns::name", "name"),
                   "_ZL4stepi": ("step(int)/1", "step/1"),
                   "_ZN38_$LT$app..Tree$u20$as$u20$app..Sum$GT$5total17h0123456789abcdefE": ("Tree::total",),
                   "_RNvMCs1_3appNtB2_4Tree4walk": ("app::Tree::walk", "walk"),
                   "_RINvCs1_3app4pickhEB2_": ("app::pick", "pick")}
        program = build_with_symbols("names", symbols)
        self.push(program, text=f"S {addresses_of(program)['main']} 1\n")
        for symbol, names in symbols.items():
            for name in names:
                self.assertEqual(self.show("annotate", name)["symbol"], f"{symbol}/1")
        self.assertIn("no function", self.daemon.lbrctl("annotate", "step(int)/2", status=1).stderr)

    def test_an_ambiguous_name_lists_the_candidates(self):
        self.push(fixtures.machine())
        self.assertEqual(self.show("annotate", "interpret")["symbol"], "interpret/1")
        self.assertRegex(self.daemon.lbrctl("annotate", "step", status=1).stderr,
                         r"step/1 in \w+\.c; 0x\w+ step/2 in \w+\.c")
        self.assertEqual(self.show("annotate", "step/2")["symbol"], "step/2")


class Heatmap(Views):
    def assertSameAsBolt(self, program, profile, *options):
        out = self.tmp / "heat"
        run("llvm-bolt-heatmap-22", program.elf, "-pa", "-p", profile, "-o", out, *options)
        for format, suffix in (("csv", ".csv"), ("sections-csv", "-section-hotness.csv")):
            self.assertSameLines(self.daemon.lbrctl("heatmap", program.elf, "--format", format, *options).stdout,
                                 out.with_name(out.name + suffix).read_bytes())

    def test_tables_equal_those_of_llvm_bolt_heatmap(self):
        for program in map(self.push, (fixtures.machine(), fixtures.machine().bolted(), fixtures.shapes())):
            self.assertSameAsBolt(program, program.exact)
        self.assertSameAsBolt(program, program.exact, "--block-size=4K")

    def test_odd_runs_are_treated_as_bolt_treats_them(self):
        text = "F 1100 1180 7\nF 1180 1100 9\nF 1100 21100 5\nF 900000 900100 2\nF 7f0000000000 7f0000000010 4\n"
        self.assertSameAsBolt(self.push(fixtures.machine(), text=text), self.tmp / "profile")

    def test_a_cell_names_its_hottest_function(self):
        program = build_with_symbols("cells", ("idle", "warm", "hot"))
        at = {name: int(address, 16) for name, address in addresses_of(program).items()}
        self.push(program, text=f"S {at['warm']:x} 4\nS {at['hot']:x} 3\nS {at['hot'] + 5:x} 3\n")
        picture = self.daemon.lbrctl("heatmap", "--format", "svg", "--block-size", "4K").text
        self.assertEqual(re.findall("<title>(.*?)</title>", picture), ["0x1000 100% hot"])

    def test_working_set_needs_no_binary(self):
        runs = "F 1000 1010 90\nF 2000 2010 9\nF 400000 400040 1\n"
        self.daemon.lbrctl("push", "--binary-id", "abcd", self.write("profile", runs))
        sets = {(row["unit_bytes"], row["percent"]): row["units"] for row in self.show("heatmap")["working_set"]}
        self.assertEqual([sets[4096, percent] for percent in (50, 90, 100)], [1, 2, 3])
        self.assertEqual((sets[64, 100], sets[2 << 20, 100]), (4, 2))
        self.daemon.lbrctl("heatmap", "--block-size", "4KiB", "-o", self.tmp / "map.json")
        self.assertEqual(json.loads((self.tmp / "map.json").read_text())["buckets"], 3)
        self.assertIn("where nothing ran", self.daemon.lbrctl("heatmap").text)
        self.assertIn("need the binary", self.daemon.lbrctl("heatmap", "--format", "sections-csv", status=1).stderr)


class Diff(Views):
    def setUp(self):
        super().setUp()
        self.program = fixtures.machine()
        self.addresses = addresses_of(self.program)

    def sample(self, *options, **counts):
        self.push(self.program, *options, text="".join(f"S {self.addresses[n]} {c}\n" for n, c in counts.items()))

    def changes(self, *options):
        answer = self.show("diff", *options)
        return answer["overlap_percent"], {row["name"]: row["change"] for row in answer["functions"]}

    def test_two_times(self):
        self.sample("--time", "5h", main=3, interpret=1)
        self.sample(main=10, fibonacci=10)
        want = 50, {"fibonacci": 50, "interpret": -25, "main": -25}
        self.assertEqual(self.changes("--since", "1h"), want)
        self.assertEqual(self.changes("--since", "1h", "--base-since", "6h", "--base-until", "4h"), want)
        self.assertIn("base: ", self.daemon.lbrctl("diff", "--since", "9h", status=1).stderr)

    def test_a_window_that_holds_the_boundary_counts_for_the_later_side_alone(self):
        self.sample("--time", "2026-01-01T12:00", main=1)
        self.sample("--time", "2026-01-05T18:00", fibonacci=1)
        self.assertEqual(self.changes("--since", "2026-01-05T12:00"), (0, {"fibonacci": 100, "main": -100}))
        self.assertEqual(self.changes("--until", "2026-01-05T12:00", "--base-since", "2026-01-05T12:00"),
                         (0, {"fibonacci": -100, "main": 100}))

    def test_two_label_sets(self):
        self.sample("-l", "zone=a", "-l", "tier=web", main=1)
        self.sample("-l", "zone=a", "-l", "tier=db", fibonacci=1)
        self.sample("-l", "zone=b", "-l", "tier=web", main=1, interpret=3)
        self.assertEqual(self.changes("-l", "tier=web", "-l", "zone=b", "--base-label", "zone=a"),
                         (25, {"interpret": 75, "main": -75}))

    def test_two_builds(self):
        other = self.push(fixtures.machine("gcc", "-no-pie", "-falign-functions=64"))
        overlap, _ = self.changes(self.push(self.program).elf, other.elf, "--sort", "calls")
        self.assertGreater(overlap, 99)

    def test_an_original_and_its_variant(self):
        programs = [self.push(program) for program in (self.program, self.program.bolted())]
        answer = self.show("diff", *(program.elf for program in programs))
        for program, side in zip(programs, ("before", "after")):
            listing = re.findall(r"(?m)^ +(\w+):\t(.*)", run("objdump", "-d", "--no-show-raw-insn", program.elf).text)
            work = [int(at, 16) for at, text in listing if not re.search(r"nop|xchg +%ax,%ax|^jmp +[0-9a-f]", text)]
            rows = [line.split() for line in program.exact.read_text().splitlines()]
            runs = [(int(row[2], 16), int(row[3], 16), int(row[4])) for row in rows if row[0] != "B"]
            runs = [(start, end, count) for start, end, count in runs if 0 < start <= end < 1 << 32]
            done = sum(count * sum(start <= at <= end for at in work) for start, end, count in runs)
            self.assertAlmostEqual(answer["taken_branches"][side], 1000 * sum(run[2] for run in runs) / done, delta=0.5)
            sets = {(row["unit_bytes"], row["percent"]): row["units"]
                    for row in self.show("heatmap", program.elf)["working_set"]}
            self.assertEqual([row[side] for row in answer["working_set"]],
                             [sets[size, percent] for size in (64, 4096, 2 << 20) for percent in (90, 99)])
        self.assertLess(answer["taken_branches"]["change_percent"], 0)
        notes = self.daemon.lbrctl("diff", *(program.elf for program in programs)).stderr
        self.assertEqual([line.split()[:2] for line in notes.splitlines()],
                         [["before:", "machine"], ["after:", "machine-bat"]])

    def test_heat_maps_have_one_scale(self):
        self.sample("-l", "zone=a", main=1)
        self.sample("-l", "zone=b", main=100, interpret=900)
        text = self.daemon.lbrctl("diff", "-l", "zone=b", "--base-label", "zone=a", "--heatmaps").text
        self.assertEqual([sorted(row.replace(".", "")) for row in re.findall(r"(?m)^0x\w+  (\S+)", text)],
                         [["6"], ["5", "6"]])
        self.assertIn("6:100%", text)

    def test_builds_are_matched_without_suffixes_but_with_other_dots(self):
        builds = {"old": {"app.read": 1, "app.write": 1, "sum.isra.0": 2},
                  "new": {"app.read": 2, "app.write": 0, "sum.isra.7": 2}}
        for name, counts in builds.items():
            self.program = build_with_symbols(name, counts)
            self.addresses = addresses_of(self.program)
            self.sample(**counts)
        overlap, changes = self.changes("old", "new")
        self.assertEqual((overlap, changes["app.read"], changes["app.write"], len(changes)), (75, 25, -25, 3))

    def test_plain_samples_work_in_every_view(self):
        self.sample(main=3, interpret=1)
        self.assertEqual([(row["name"], row["samples"]) for row in self.show("top")], [("main", 3), ("interpret", 1)])
        self.assertEqual([line["count"] for line in self.show("annotate", "main")["instructions"][:2]], [3, 0])
        self.assertEqual(self.show("heatmap")["buckets"], 2)
        self.assertTrue(all(row["is_inferred"] for row in self.show("top", "--sort", "calls")))
        self.assertRegex(self.daemon.lbrctl("top").text, "(?s)~CALLS SAMPLES.*~ Inferred")
        self.assertRegex(self.daemon.lbrctl("annotate", "main").text, r"% taken \(inferred\)")
        self.assertNotIn("inferred", self.daemon.lbrctl("annotate", "main", "--no-infer").text)
        self.assertIn("do not show calls", self.daemon.lbrctl("top", "--sort=calls", "--no-infer", status=1).stderr)


class Extremes(Views):
    def test_branches_without_runs_show_calls_and_no_odds(self):
        program = self.push(fixtures.machine(), "-l", "runs=yes")
        rows = [line.split() for line in program.exact.read_text().splitlines()]
        self.push(program, "-l", "runs=no",
                  text="".join(f"B {row[1]} {row[2]} {row[4]} 0\n" for row in rows if row[0] == "T"))
        self.assertEqual(self.show("top", "-l", "runs=no")[0]["name"],
                         self.show("top", "-l", "runs=yes", "--sort", "calls")[0]["name"])
        self.assertIn("Ranked by calls", self.daemon.lbrctl("top", "-l", "runs=no").text)
        self.assertIn("No mispredicts", self.daemon.lbrctl("top", "-l", "runs=no", "--sort", "mispredicts").text)
        code = self.daemon.lbrctl("annotate", "interpret", "-l", "runs=no").text
        self.assertRegex(code, r"taken \S+ times")
        self.assertNotIn("% taken", code)
        refusal = self.daemon.lbrctl("diff", "-l", "runs=no", "--base-label", "runs=yes", status=1)
        self.assertIn("second profile has branches without runs", refusal.stderr)

    def test_counts_saturate(self):
        program, most = fixtures.machine(), 2**63 - 1
        rows = [line.split() for line in program.exact.read_text().splitlines()]
        self.push(program, text="".join(f"T {' '.join(row[1:4])} {most}\n" for row in rows if row[0] == "T"))
        self.assertEqual(self.show("top")[0]["bytes"], most)
        self.assertEqual({line["count"] for line in self.show("annotate", "main")["instructions"]} - {0}, {most})
        self.assertRegex(self.daemon.lbrctl("heatmap", "--format", "csv").text, r", 100\.0000\n$")
        for command in (*COMMANDS, ("report",)):
            self.assertNotRegex(self.daemon.lbrctl(*command).text, r"\b(nan|inf)\b")

    def test_random_traces_are_shown_or_refused(self):
        self.push(fixtures.machine(), text="B 1 2 0 0\n")
        for seed in range(8):
            chance = random.Random(seed)
            places = [chance.randrange(0x1000, 0x1700) for _ in range(200)] + [0, 1, 1 << 32, (1 << 64) - 9]
            text = "".join(f"T {a:x} {b:x} {max(b + chance.randrange(-9, 8), 0):x} {chance.choice((0, 1, 1 << 62))}\n"
                           for a, b in zip(places, chance.sample(places, len(places))))
            self.push(fixtures.machine(), "-l", f"seed={seed}", text=text)
            top, heatmap, code, report = (
                self.daemon.get(f"/v1/{view}&label.seed={seed}")
                for view in ("top?format=json&limit=0&max-misfit=100", "heatmap?format=json",
                             "annotate?format=json&function=interpret", "report?limit=5"))
            self.assertEqual([reply.status for reply in (top, heatmap, code, report)], 4 * [200], seed)
            self.assertAlmostEqual(sum(row["percent"] for row in top.json()), 100, 1)
            shares = [section["hotness_percent"] for section in heatmap.json()["sections"]]
            self.assertAlmostEqual(sum(shares) + heatmap.json()["unmapped_percent"], 100, 1)
            self.assertEqual(code.json()["symbol"], "interpret/1")
            self.assertGreater(code.json()["misfit_percent"], 0)
            self.assertIn("Does not fit", report.text)
            self.assertNotRegex(report.text, r"\b(nan|inf)\b")
            refusal = self.daemon.get(f"/v1/top?label.seed={seed}")
            self.assertEqual(refusal.status, 422)
            self.assertIn("fit", refusal.json()["error"])


class Forms(Views):
    """tests/stress/browsers does the same, and more, in real browsers."""

    def setUp(self):
        super().setUp()
        self.program = self.push(fixtures.machine(), "-l", "zone=a")
        self.push(self.program, "-l", "zone=b", text=f"S {addresses_of(self.program)['main']} 5\n")

    def page(self, target, status=200, **options):
        response = self.daemon.get(target, **options)
        self.assertEqual((response.status, response.headers.get_content_type()), (status, "text/html"), target)
        return response.text

    def submit(self, page, status=200, **changes):
        """Sends the page's form that has these fields, as a browser would."""
        forms = re.findall(r"<form .*?action='([^'#]*)(.*?)</form>", page)
        action, form = next((action, form) for action, form in forms
                            if all(re.search(f"<input (type='search' )?name='{name}'", form) for name in changes))
        fields = [(name, html.unescape(value) if kind == "hidden" else changes.get(name, html.unescape(value)))
                  for kind, name, value in re.findall(r"<input (?:type='(\w+)' )?name='(.*?)' value='(.*?)'", form)]
        return self.page(f"{action}?{urlencode(fields)}", status)

    def chips(self, page):
        return re.findall("title='Remove this filter'[^>]*>(.*?) &times;", page)

    def test_the_selection_is_shown_and_kept(self):
        for path in ("/binaries/machine?", "/binaries/machine/code?function=main&"):
            page = self.page(path + "branches")
            self.assertIn("<option value='zone=b'>", page)
            page = self.submit(self.submit(page, label="zone!=b", since="24h"), search="FIBO")
            self.assertEqual(self.chips(page), ["only branches", "zone!=b"])
            self.assertIn("name='since' value='24h'", page)
            self.assertEqual(re.findall("<a class='name'[^>]*>(.*?)<", page), ["fibonacci"])

    def test_a_mistake_can_be_mended_in_its_form(self):
        page = self.page("/binaries/machine/code?function=main&label.zone=a")
        for field, value in (("since", "24"), ("since", "yesterday"), ("label", "zone")):
            refusal = self.submit(page, 400, **{field: value})
            self.assertRegex(refusal, f"name='{field}' value='{value}'[^>]* aria-invalid")
            mended = self.submit(refusal, **{field: ""})
            self.assertEqual(self.chips(mended), ["zone=a"])
            self.assertIn("instructions ran", mended)

    def test_a_browser_gets_no_json_for_an_error(self):
        for target, status in (("/nowhere", 404), ("/v1/report?since=24", 400), ("/?a=%00", 400),
                               ("/v1/profile?label.zone=c", 404)):
            self.assertIn("cannot be shown", self.page(target, status, headers={"Accept": "text/html,*/*;q=0.8"}))
        self.assertIn("error", self.daemon.get("/nowhere").json())

    def test_a_page_names_no_option(self):
        self.push(self.program, "-l", "zone=c", text=fixtures.machine("gcc", "-O1").exact.read_text())
        for target, words in (("?event=cycles", "no samples of"), ("/diff?label.zone=c&base.label.zone=a", "not fit"),
                              ("/diff?label.zone=b&base.label.zone=a", "cannot be compared with plain samples")):
            body = self.page(f"/binaries/machine{target}").split("</style>")[1]
            self.assertIn(words, body)
            self.assertNotIn("--", body)

    def test_a_comparison_has_the_figures_of_lbrctl(self):
        variant = self.push(self.program.bolted(), "-l", "zone=a")
        choices = self.page("/binaries/machine-bat/diff?label.zone=a")
        page = self.page(html.unescape(re.search(r"href='([^']*)'>machine \(the original", choices)[1]))
        text = self.daemon.lbrctl("diff", self.program.elf, variant.elf, "-l", "zone=a").text
        self.assertEqual(sorted(" ".join(html.unescape(re.sub(r"<.*?>|\*", " ", row)).split())
                                for row in re.findall("<tr><td class='wide'>.*?(<td.*)", page)),
                         sorted(" ".join(row.replace("*", "").split()) for row in re.findall(r"(?m)^ *[-+].*  ", text)))
        self.assertEqual(page.count("aria-label='Heat map'"), 2)

    def test_a_stripped_binary_has_a_heat_map(self):
        program = fixtures.machine("clang-22")
        run("strip", "-o", self.tmp / "bare", program.elf)
        self.daemon.lbrctl("push", "--binary", self.tmp / "bare", program.exact)
        self.assertIn("aria-label='Heat map'", self.page("/binaries/bare"))

    def test_a_report_links_its_jumps_and_says_what_it_leaves_out(self):
        report = self.daemon.lbrctl("report", "machine", "-l", "zone=a").text
        jumps = re.findall("<a href='#([^']*)'>(?:j|call)", report)
        self.assertGreater(len(jumps), 20)
        self.assertLessEqual(set(jumps), set(re.findall(" id='(.*?)'", report)))
        with self.daemon.ingest() as ingest:
            for number in range(21):
                ingest.ask(harness.batch(f"ab{number:02}", "F 1000 1010 5\n"))
        self.assertIn("details of the 20 binaries", self.daemon.lbrctl("report").text)


class Terminal(Views):
    def on_terminal(self, *args, env=None):
        reader, writer = pty.openpty()
        termios.tcsetwinsize(writer, (24, 80))
        with subprocess.Popen([harness.LBRCTL, "--dir", self.daemon.dir, *args], stdout=writer,
                              stderr=subprocess.DEVNULL,
                              env=harness.environment({"TERM": "xterm", "NO_COLOR": "", **(env or {})})):
            os.close(writer)
            text = b""
            try:
                while piece := os.read(reader, 1 << 16):
                    text += piece
            except OSError:  # how a terminal says that it was closed
                os.close(reader)
        return text.decode().replace("\r\n", "\n")

    def test_no_control_character_passes(self):
        self.push(fixtures.hostile())
        for command in COMMANDS:
            result = self.daemon.lbrctl(*command)
            self.assertNotRegex(result.text + result.stderr, CONTROL)
            self.assertNotRegex(COLOR.sub("", self.on_terminal(*command)), CONTROL)
            self.assertNotIn("\\u001", self.daemon.lbrctl(*command, "--json").text.lower())
        self.assertIn("<script>", self.daemon.lbrctl("top").text)

    def test_color_and_width_follow_the_terminal(self):
        self.push(fixtures.hostile())
        for command in COMMANDS:
            self.assertRegex(self.on_terminal(*command), COLOR)
            self.assertNotRegex(self.on_terminal(*command, env={"NO_COLOR": "1"}), COLOR)
            self.assertRegex(self.daemon.lbrctl(*command, "--color", "always").text, COLOR)
        self.assertEqual(max(map(len, self.on_terminal("top", "--color", "never").splitlines())), 80)

    def test_markup_stays_text_in_a_picture(self):
        self.push(fixtures.hostile())
        self.daemon.lbrctl("heatmap", "--block-size", "16", "-o", self.tmp / "map.svg")
        picture = ElementTree.parse(self.tmp / "map.svg").getroot()
        self.assertEqual({each.tag.split("}")[1] for each in picture.iter()}, {"svg", "rect", "path", "title", "text"})
        self.assertIn("<script>", "".join(picture.itertext()))


if __name__ == "__main__":
    harness.main()
