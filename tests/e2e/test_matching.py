"""--onto: a profile of one build becomes the profile that another would have left."""
import random
import re

from lib import bolt, fixtures, harness
from lib.harness import lbrctl, run


def release(*flags, compiler="gcc"):
    return fixtures.build("releases", [fixtures.PROGRAMS / "releases.c"], compiler, *flags)


def namesake(*flags):
    """Another program with the same file name."""
    return fixtures.build("releases", [fixtures.PROGRAMS / "shapes.cpp"], "g++", *flags)


def carry(old, new, *options, profile=None, **expectations):
    return lbrctl("convert", old.elf, "-p", profile or old.exact, "--onto", new.elf, *options, **expectations)


def fresh(program):
    return bolt.Fdata(program.answer(program.exact))


def records(fdata, function):
    """The counts of the records that start in a function."""
    return {edge: counts.count for edge, counts in fdata.branches.items() if edge[0].name == function and counts.count}


def leaving(counts, place):
    return sum(count for (source, _), count in counts.items() if source == place)


def overlap(got, want):
    """The share of two profiles' counts inside functions that they have in common."""
    got, want = ({edge: n.count for edge, n in f.branches.items() if edge[0].name == edge[1].name} for f in (got, want))
    got_total, want_total = sum(got.values()), sum(want.values())
    return sum(min(count / want_total, got.get(edge, 0) / got_total) for edge, count in want.items())


def stages(summary):
    """The number of functions on each line of the report."""
    return {name: int(count) for name, count in re.findall(r"^  (\S.*?) +[\d.]+%  (\d+) function", summary, re.M)}


def symbol(program, name):
    """A function's address and size."""
    address, size = re.search(rf"^(\w+) (\w+) \w {name}$", run("nm", "-S", program.elf).text, re.M).groups()
    return int(address, 16), int(size, 16)


class Releases(harness.TestCase):
    """The two releases do the same work, so a fresh profile of the later one is the right answer."""

    @classmethod
    def setUpClass(cls):
        cls.old, cls.new = release(), release("-DLATER")
        result = carry(cls.old, cls.new)
        cls.carried, cls.summary, cls.fresh = bolt.Fdata(result.stdout), result.stderr, fresh(cls.new)

    def assertRight(self, *functions):
        for function in functions:
            self.assertTrue(records(self.fresh, function), function)
            self.assertEqual(records(self.carried, function), records(self.fresh, function), function)

    def test_an_unchanged_function_is_copied(self):
        self.assertRight("unchanged", "main")

    def test_a_compiler_s_suffix_may_change(self):
        self.assertRight("suffixed.lto_priv.7")
        self.assertEqual(stages(self.summary)["by base name"], 1)

    def test_a_renamed_function_is_found_by_its_code(self):
        self.assertRight("renamed_only")
        self.assertEqual(stages(self.summary)["by code"], 1)

    def test_only_the_call_graph_tells_renamed_and_changed_twins_apart(self):
        self.assertRight("sibling_one", "sibling_two", "call_left", "call_right")
        self.assertEqual(stages(self.summary)["by call graph"], 2)

    def test_a_similar_name_is_the_last_resort(self):
        self.assertRight("compute_checksum_v2")
        self.assertEqual(stages(self.summary)["by similar name"], 1)

    def test_an_ambiguous_match_is_no_match_and_is_reported(self):
        self.assertFalse({"copy_one", "copy_two"} & self.carried.functions())
        self.assertEqual(stages(self.summary)["unmatched"], 3)
        self.assertRegex(self.summary, r"hottest unmatched:\n.*%  \w+_double\n.*%  \w+_double\n.*%  absorbed\n")

    def test_an_edited_function_keeps_its_branches_calls_and_indirect_targets(self):
        want = {edge: count for edge, count in records(self.fresh, "edited").items() if "copy_" not in edge[1].name}
        self.assertEqual(records(self.carried, "edited"), want)
        self.assertLessEqual({"renamed_only", "compute_checksum_v2"}, {target.name for _, target in want})

    def test_inlined_and_outlined_code_keeps_its_odds(self):
        for function in "gains_code", "loses_code", "extracted":
            got, want = records(self.carried, function), records(self.fresh, function)
            self.assertEqual(got.keys(), want.keys())
            for edge, count in want.items():
                self.assertAlmostEqual(got[edge], count, delta=25, msg=edge)

    def test_huge_counts_saturate(self):
        most = 2**63 - 1
        text = re.sub(rb"^([TR] \S+ \S+ \S+) \d+", rb"\1 %d" % most, self.old.exact.read_bytes(), flags=re.M)
        carried = bolt.Fdata(carry(self.old, self.new, profile=self.write("huge", text)).stdout)
        self.assertEqual(max(counts.count for counts in carried.branches.values()), most)
        self.assertGreater(min(records(carried, "edited").values()), 2**50)

    def test_plain_samples_go_to_the_matched_blocks(self):
        def call_of(program, callee):
            return next(source for source, target in fresh(program).branches if target.name == callee)

        address = symbol(self.old, "edited")[0] + call_of(self.old, "unchanged").offset
        samples = self.write("samples", f"S {address:x} 40\nS {symbol(self.old, 'first_name')[0]:x} 2\n")
        carried = bolt.Fdata(carry(self.old, self.new, "--no-infer", profile=samples).stdout)
        block = max(
            target
            for source, target in self.fresh.branches
            if source.name == target.name == "edited" and target <= call_of(self.new, "unchanged")
        )
        self.assertEqual(carried.headers, ["no_lbr"])
        self.assertEqual(carried.samples, {block: 40, ("renamed_only", 0): 2})


class Pairs(harness.TestCase):
    def test_onto_the_same_binary_nothing_changes(self):
        for program in fixtures.machine(), fixtures.shapes(), fixtures.machine(fixtures.AARCH64_GCC), fixtures.sqlite():
            with self.subTest(program.elf):
                plain = lbrctl("convert", program.elf, "-p", program.sampled).stdout
                self.assertSameLines(carry(program, program, profile=program.sampled).stdout, plain)

    def test_llvm_bolt_takes_all_of_it_and_the_optimised_program_runs(self):
        arm, fixed = {"compiler": fixtures.AARCH64_GCC}, ("-no-pie", "-fno-pie")
        pairs = {
            "gcc": (release(), release("-DLATER"), 0.85),
            "fixed addresses": (release(*fixed), release("-DLATER", *fixed), 0.85),
            "AArch64": (release(**arm), release("-DLATER", **arm), 0.85),
            "unoptimised": (release(), release("-O0"), 0.7),
            "tables, computed goto, cold parts": (fixtures.machine(), fixtures.machine("gcc", "-O1"), 0.8),
            "another compiler": (fixtures.machine(), fixtures.machine("clang-22"), 0.5),
            "exceptions": (fixtures.shapes(), fixtures.shapes("g++", "-O2", "-fstack-protector-all"), 0.8),
        }
        for name, (old, new, least) in pairs.items():
            with self.subTest(name):
                fdata, optimised = carry(old, new).stdout, self.tmp / "optimised"
                self.assertEqual(bolt.Fdata(fdata).headers, [])
                self.assertGreater(overlap(bolt.Fdata(fdata), fresh(new)), least)
                self.assertEqual(bolt.llvm_bolt(new.elf, fdata, *bolt.OPTIMIZE, output=optimised).stale, 0)
                self.assertEqual(new.run(optimised), new.run())

    def test_loops_stay_hot_where_no_block_is_recognised(self):
        for old, new in (release(), release("-O0")), (release("-O0"), release()):
            with self.subTest(new.elf):
                fdata = carry(old, new).stdout
                self.assertAlmostEqual(bolt.Fdata(fdata).total() / fresh(new).total(), 1, delta=0.25)
                stale = self.write("stale.yaml", old.answer(old.exact, "-profile-format=yaml"))
                ours, theirs = new.gains(self.write("carried", fdata), f"{stale} -infer-stale-profile")
                self.assertGreaterEqual(ours, max(theirs, 0))

    def assertSameWays(self, old, new, function):
        """Every busy branch of the function mostly goes the way that it really does."""
        got, want = records(bolt.Fdata(carry(old, new).stdout), function), records(fresh(new), function)
        for (source, target), count in want.items():
            if target.name == function and count > 100 and count > 0.7 * leaving(want, source):
                self.assertGreater(got.get((source, target), 0), 0.5 * leaving(got, source), (source, target))

    def test_a_check_that_is_put_into_a_hot_block_does_not_take_over_its_odds(self):
        source = """volatile long sink, table[64];
            __attribute__((noipa)) void work(long n, long limit) {
                for (; n; n--) {
                    long at = (n * 0x9e37 + sink % 7) & 63;
                    CHECK
                    if (table[at] * 33 > limit) break;
                    table[at] ^= 0x55; sink += 0x4321; } }
            int main(void) { for (int i = 0; i < 50; i++) work(200, 1 << 20); }"""
        old, new = (
            fixtures.build("checks", {"a.c": source}, "gcc", f"-DCHECK={check}")
            for check in ("", "if (__builtin_expect(!at, 1)) continue;")
        )
        self.assertSameWays(old, new, "work")

    def test_each_copy_of_a_loop_gets_the_odds_of_the_one_that_ran(self):
        source = """volatile long sink;
            #define LOOP(k) for (long i = 0; i < n; i++) { \\
                if (__builtin_expect((i & k) == k, 1)) { asm("# " #k); sink *= k; } else sink ^= k; \\
                if (__builtin_expect((i | k) != k, 0)) { asm("# " #k); sink += k; } \\
                sink -= k; }
            __attribute__((noipa)) void work(long n, int kind) {
                if (kind == 1) LOOP(FIRST) else LOOP(SECOND) }
            int main(void) { for (int i = 0; i < 10; i++) work(640, 1); }"""
        old, new = (
            fixtures.build("copies", {"a.c": source}, "gcc", f"-DFIRST={first}", f"-DSECOND={second}")
            for first, second in ((23, 29), (29, 23))
        )
        self.assertSameWays(old, new, "work")

    def test_a_new_loop_without_an_exit_gets_no_endless_count(self):
        source = """volatile long sink, is_broken;
            __attribute__((noipa)) void work(long n) { CHECK sink += n; }
            int main(void) { for (int i = 0; i < 1000; i++) work(i); }"""
        old, new = (
            fixtures.build("endless", {"a.c": source}, "gcc", f"-DCHECK={check}")
            for check in ("", "if (is_broken) for (;;) sink--;")
        )
        self.assertLess(bolt.Fdata(carry(old, new, "--min-match=0").stdout).total(), 100 * fresh(new).total())

    def test_the_report_warns_where_little_of_the_hot_code_is_recognised(self):
        self.assertNotIn("do not trust", carry(release(), release("-DLATER")).stderr)
        self.assertIn("do not trust", carry(release(), release("-O0")).stderr)

    def test_plain_samples_are_carried_as_branches(self):
        old, new = release(), release("-DLATER")
        address = symbol(old, "edited")[0]
        lines = (f"S {address + source.offset:x} {n}\n" for (source, _), n in records(fresh(old), "edited").items())
        fdata = carry(old, new, profile=self.write("samples", "".join(lines))).stdout
        self.assertEqual(bolt.Fdata(fdata).headers, [])
        self.assertIn("unchanged", {target.name for _, target in records(bolt.Fdata(fdata), "edited")})
        self.assertEqual(bolt.llvm_bolt(new.elf, fdata).stale, 0)

    def test_inlined_calls_take_their_counts_out_of_a_function_that_is_still_emitted(self):
        source = """volatile long sink;
            __attribute__((noipa)) void leaf(void) { sink--; }
            static inline __attribute__((HOW)) void step(long n) {
                if ((n & 7) == 3) { asm(""); sink *= 0x1234; leaf(); }
                if ((n & 0x30) == 0x10) { asm(""); sink ^= 0x5678; }
                sink += 77; }
            void (*volatile pointer)(long) = step;
            __attribute__((noipa)) void hot(long n) { step(n); sink++; }
            int main(void) {
                for (long n = 0; n < 6400; n++) hot(n);
                for (long n = 0; n < RARE; n++) pointer(n); }"""
        for rare in 0, 64:
            with self.subTest(rare):
                old, new = (
                    fixtures.build("steps", {"a.c": source}, "gcc", f"-DHOW={how}", f"-DRARE={rare}")
                    for how in ("noinline", "always_inline")
                )
                carried = bolt.Fdata(carry(old, new).stdout)
                self.assertEqual(records(carried, "step/1"), records(fresh(new), "step/1"))
                entries = sum(n.count for (_, target), n in carried.branches.items() if target == ("step/1", 0))
                self.assertEqual(entries, rare)

    def test_a_function_with_many_names_is_read_once(self):
        def build(prefix):
            names = "".join(f".globl {prefix}{i}\n.type {prefix}{i}, @function\n{prefix}{i}:\n" for i in range(20000))
            sizes = "".join(f".size {prefix}{i}, . - {prefix}{i}\n" for i in range(20000))
            text = f"{names}.fill 1000000, 1, 0xf8\nret\n{sizes}"
            main = f"void {prefix}0(void); int main(void) {{ {prefix}0(); }}"
            return fixtures.build("names", {"a.s": text, "main.c": main}, "gcc", "-Wl,-z,noexecstack")

        old, new = build("before"), build("after")
        samples = self.write("samples", f"S {symbol(old, 'before0')[0]:x} 9\n")
        self.assertEqual(stages(carry(old, new, profile=samples).stderr)["by code"], 1)

    def test_plain_samples_stay_in_their_function_where_no_block_is_recognised(self):
        old, new = release(), release("-O0")
        counts = records(fresh(old), "right_twin")
        source, _ = max(counts, key=counts.get)
        samples = self.write("samples", f"S {symbol(old, 'right_twin')[0] + source.offset:x} 1000\n")
        carried = bolt.Fdata(carry(old, new, "--min-match=0", "--no-infer", profile=samples).stdout)
        self.assertEqual({place.name for place in carried.samples}, {"right_twin"})
        self.assertEqual(sum(carried.samples.values()), 1000)

    def test_folded_functions_are_summed(self):
        source = """volatile long sink;
            #define WORK(f) __attribute__((noipa)) void f(long n) { while (n--) if (n % 3) { asm(""); sink += n; } }
            WORK(one) WORK(two)
            int main(void) { one(90); two(900); }"""
        old, new = (
            fixtures.build("folded", {"a.c": source}, "gcc", "-ffunction-sections", *fixtures.LLD, f"-Wl,--icf={icf}")
            for icf in ("none", "all")
        )
        self.assertEqual(symbol(new, "one"), symbol(new, "two"))
        carried, want = bolt.Fdata(carry(old, new).stdout), fresh(new)
        (name,) = {"one", "two"} & want.functions()
        self.assertEqual(records(carried, name), records(want, name))

    def test_inferred_counts_conserve_flow_though_the_samples_did_not(self):
        old, new = release(), release("-DLATER")
        carried = bolt.Fdata(carry(old, new, profile=old.sampled).stdout)
        edges = {(a.offset, b.offset): n for (a, b), n in records(carried, "sibling_two").items()}
        starts = sorted({0, *(target for _, target in edges)})
        self.assertGreater(len(starts), 3)
        for start, end in zip(starts[1:], starts[2:]):
            left = sum(count for (source, _), count in edges.items() if start <= source < end)
            self.assertIn(left, (0, sum(count for (_, target), count in edges.items() if target == start)))

    def test_local_functions_of_one_name_keep_their_profiles_when_the_link_order_changes(self):
        unit = """static volatile long sink;
            static __attribute__((noipa)) void work(long n) { while (n--) if (n % 3) { asm(""); sink += n; } }
            void NAME(void) { work(TURNS); }"""
        main = {"main.c": "void one(void), two(void); int main(void) { one(); two(); }"}
        texts = [unit.replace("NAME", name).replace("TURNS", n) for name, n in (("one", "9"), ("two", "900"))]
        units = list(zip(("a.c", "b.c"), texts))
        # Link-time optimisation drops the names of source files, and numbers the two by their order.
        for flags in (), ("-flto", "-flto-partition=one"):
            with self.subTest(flags):
                old, new = (fixtures.build("two", main | dict(order), "gcc", *flags) for order in (units, units[::-1]))
                carried = bolt.Fdata(carry(old, new).stdout)
                for function in (name for name in fresh(new).functions() if name.startswith("work")):
                    self.assertEqual(records(carried, function), records(fresh(new), function))

    def test_a_cpp_function_may_change_its_parameters(self):
        source = """namespace shop { volatile long sink;
            __attribute__((noipa)) void total(AMOUNT n) { while (n--) if (n % 3) { asm(""); sink += n; } } }
            void (*volatile call)(AMOUNT) = shop::total;
            int main() { call(1000); }"""
        old, new = (fixtures.build("shop", {"a.cpp": source}, "g++", f"-DAMOUNT={type}") for type in ("int", "long"))
        result = carry(old, new)
        self.assertEqual(stages(result.stderr)["by similar name"], 1)
        self.assertGreater(overlap(bolt.Fdata(result.stdout), fresh(new)), 0.95)

    def test_what_capstone_cannot_decode_costs_no_match(self):
        source = """volatile long sink;
            __attribute__((noipa)) void work(long n) { while (n--) { if (n % 5) { asm(""); sink += SALT; }
                if (sink < 0) asm("kmovq %k1, %rax; vpcmpub $1, %zmm1, %zmm2, %k3; serialize"); } }
            int main(void) { work(1000); }"""
        old, new = (fixtures.build("wide", {"a.c": source}, "gcc", f"-DSALT={salt}") for salt in (1, 100000))
        self.assertEqual(records(bolt.Fdata(carry(old, new).stdout), "work"), records(fresh(new), "work"))

    def test_damaged_code_is_survived(self):
        old = fixtures.machine()
        image = old.elf.read_bytes()
        section = re.search(r"\.text +PROGBITS +\w+ (\w+) (\w+)", run("readelf", "-SW", old.elf).text)
        start, size = (int(field, 16) for field in section.groups())
        for seed in range(20):
            damaged, chance = bytearray(image), random.Random(seed)
            for _ in range(1 + seed):
                damaged[start + chance.randrange(size)] = chance.randrange(256)
            new = fixtures.Program(self.write("damaged", damaged))
            self.assertIn("main", bolt.Fdata(carry(old, new, "--min-match=0").stdout).functions(), seed)


class Sources(harness.TestCase):
    def setUp(self):
        self.old, self.new = release(), release("-DLATER")

    def test_a_bolted_source_goes_through_its_original(self):
        bolted = self.old.bolted()
        fdata = carry(bolted, self.new, "--original", self.old.elf).stdout
        self.assertEqual(bolt.Fdata(fdata).headers, [])
        self.assertGreater(overlap(bolt.Fdata(fdata), bolt.Fdata(carry(self.old, self.new).stdout)), 0.97)
        self.assertEqual(bolt.llvm_bolt(self.new.elf, fdata).stale, 0)

    def test_the_new_build_may_be_that_original(self):
        fdata = carry(self.old.bolted(), self.old).stdout
        self.assertGreater(overlap(bolt.Fdata(fdata), fresh(self.old)), 0.97)
        self.assertEqual(bolt.llvm_bolt(self.old.elf, fdata).stale, 0)

    def test_what_cannot_be_carried_is_refused_with_the_cause(self):
        bolted = self.old.bolted()
        cases = [
            (bolted, self.new, (), f"{self.old.build_id}.*lbrctl add"),
            (bolted, self.new, ("--original", self.new.elf), "not what BOLT made it of"),
            (self.old, bolted, (), "new build is BOLTed"),
            (self.old, release(compiler=fixtures.AARCH64_GCC), (), "is for x86.64, but the new build is for"),
            (self.old, fixtures.shapes(), (), "only .*% of the profile .* --min-match"),
            (self.old, self.new, ("--min-match=99",), "--min-match asks for 99%"),
            (self.old, self.new, ("--format=preagg",), "cannot be carried"),
        ]
        for old, new, options, message in cases:
            with self.subTest(message):
                result = carry(old, new, *options, status=1)
                self.assertRegex(result.stderr, message)
                self.assertEqual(result.stdout, b"")

    def test_the_daemon_sums_the_earlier_builds_and_leaves_strangers_out(self):
        daemon = self.start_daemon()
        builds = [self.old, release("-O1")]
        for program in *builds, namesake():
            daemon.lbrctl("push", "--binary", program.elf, program.exact)
        result = daemon.lbrctl("export", "--onto", self.new.elf)
        parts = [bolt.Fdata(carry(program, self.new).stdout) for program in builds]
        self.assertEqual(bolt.Fdata(result.stdout).total(), sum(part.total() for part in parts))
        self.assertEqual(result.stderr.count("left out "), 1)
        alone = daemon.lbrctl("export", self.old.elf, "--onto", self.new.elf)
        self.assertSameLines(alone.stdout, carry(self.old, self.new).stdout)

    def test_the_daemon_fails_if_all_are_strangers(self):
        daemon = self.start_daemon()
        for program in namesake(), namesake("-O1"):
            daemon.lbrctl("push", "--binary", program.elf, program.exact)
        self.assertIn("none of the 2 earlier builds", daemon.lbrctl("export", "--onto", self.new.elf, status=1).stderr)

    def test_the_daemon_finds_a_bolted_source_s_original_once_it_is_added(self):
        daemon, bolted = self.start_daemon(), self.old.bolted()
        daemon.lbrctl("push", "--binary", bolted.elf, bolted.exact)
        daemon.lbrctl("export", bolted.elf, "--onto", self.new.elf, status=1)
        daemon.lbrctl("add", self.old.elf)
        exported = daemon.lbrctl("export", bolted.elf, "--onto", self.new.elf)
        self.assertSameLines(exported.stdout, carry(bolted, self.new, "--original", self.old.elf).stdout)


if __name__ == "__main__":
    harness.main()
