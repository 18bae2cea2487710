"""Branches from plain samples, judged by llvm-bolt."""
import os
import random
import re
from bisect import bisect_left, bisect_right
from itertools import accumulate

from lib import bolt, fixtures, harness
from lib.harness import LBRCTL, convert, run
from lib.recorded import can_record

CALLS = """
    static volatile long sink;
    __attribute__((noipa)) void leaf(void) { sink++; }
    __attribute__((noipa)) void middle(void) { leaf(); sink++; }
    __attribute__((noipa, cold)) void never(void) { sink--; __builtin_abort(); }
    int main(void) { for (int i = 0; i < 9999; i++) { middle(); if (sink < 0) never(); sink++; } }
"""

ENDLESS = """
    static volatile long sink;
    __attribute__((noipa)) void work(void) { sink++; }
    __attribute__((noipa)) void leave(void) { __builtin_exit(0); }
    __attribute__((noipa)) void stop(void) { sink++; for (;;) leave(); }
    int main(void) { for (int i = 0; i < 9999; i++) { work(); sink++; } stop(); }
"""

NESTED = """
    static volatile long sink;
    __attribute__((noipa)) void nest(void) { do { do { do ; while (sink & 1); } while (sink & 2); } while (sink & 4); }
    int main(void) { for (int i = 0; i < 9999; i++) { nest(); sink++; } }
"""

# After each branch to the fragment lies a block that llvm-bolt removes: one of nops, and one of a jump.
FRAGMENT = """
    .section .text.unlikely, "ax", @progbits
    .type main.cold, @function
main.cold: ud2
    .size main.cold, . - main.cold
    .text
    .globl main
    .type main, @function
main: mov $9999, %eax
    test %edi, %edi
    js main.cold
    nop
1:  dec %eax
    jz 2f
    imul %eax, %ecx
    test %edi, %edi
    js main.cold
    jmp 1b
2:  ret
    .size main, . - main
    .section .note.GNU-stack, "", @progbits
"""


def instructions(program):
    tool = "aarch64-linux-gnu-objdump" if program.elf.read_bytes()[18] == 183 else "objdump"
    listing = run(tool, "-d", "--no-show-raw-insn", program.elf).text
    return sorted(int(address, 16) for address in re.findall(r"^ *(\w+):\t", listing, re.M))


def samples(program, count):
    """What a timer would see of the program's run if all instructions took the same time."""
    addresses = instructions(program)
    steps = [0] * (len(addresses) + 1)
    for start, end, runs in re.findall(r"^[TR] \w+ (\w+) (\w+) (\d+)", program.exact.read_text(), re.M):
        if 0 < int(start, 16) <= int(end, 16) < int(start, 16) + 65536:
            steps[bisect_left(addresses, int(start, 16))] += int(runs)
            steps[bisect_right(addresses, int(end, 16))] -= int(runs)
    drawn = random.Random(1).choices(addresses, list(accumulate(steps))[:-1], k=count)
    return "E cpu-clock:u\n" + "".join(f"S {address:x} 1\n" for address in drawn)


class Inference(harness.TestCase):
    def test_llvm_bolt_takes_all_of_it_and_the_optimised_program_runs(self):
        for program in (fixtures.machine(), fixtures.machine("clang-22", "-O1", "-no-pie"), fixtures.shapes(),
                        fixtures.machine(fixtures.AARCH64_GCC)):
            for count in 5, 20000:
                with self.subTest(program.elf, count=count):
                    fdata = convert(program.elf, samples(program, count)).stdout
                    verdict = bolt.llvm_bolt(program.elf, fdata, *bolt.OPTIMIZE, output=self.tmp / "out")
                    self.assertEqual((bolt.Fdata(fdata).headers, verdict.stale), ([], 0))
                    self.assertGreater(verdict.profiled, 0)
                    self.assertEqual(program.run(self.tmp / "out"), program.run())

    def test_samples_anywhere_in_a_shared_object_make_no_function_stale(self):
        library = fixtures.shapes("g++", "-shared", "-fPIC")
        chance = random.Random(1)
        lines = (f"S {address:x} {chance.choice((1, 1, 50, 2**62))}\n" for address in instructions(library)[::7])
        verdict = bolt.llvm_bolt(library.elf, convert(library.elf, "".join(lines)).stdout)
        self.assertEqual(verdict.stale, 0)
        self.assertGreater(verdict.profiled, 10)

    def test_an_edge_through_a_block_that_bat_lacks_makes_no_function_stale(self):
        program = fixtures.build("fragment", {"fragment.s": FRAGMENT})
        bolted = program.bolted()
        self.assertEqual(bolt.llvm_bolt(program.elf, bolted.answer(bolted.exact)).stale, 1)
        verdict = bolt.llvm_bolt(program.elf, convert(bolted.elf, samples(bolted, 2000)).stdout)
        self.assertEqual(verdict.stale, 0)
        self.assertGreater(verdict.profiled, 0)

    def gains(self, count):
        """From that many samples of SQLite as it was compiled, and as llvm-bolt laid it out."""
        program = fixtures.sqlite()
        return program.gains(*(self.write(each.elf.name, convert(each.elf, samples(each, count)).stdout)
                               for each in (program, program.bolted())))

    def test_samples_make_nearly_as_good_a_program_as_branches_also_through_bat(self):
        plain, translated = self.gains(50000)
        self.assertGreater(plain, 85)
        self.assertGreater(translated, 93)

    def test_few_samples_do_no_harm_and_keep_a_good_layout(self):
        plain, translated = self.gains(1000)
        self.assertGreater(plain, 40)
        self.assertGreater(translated, 80)

    def test_what_surely_ran_gets_counts_without_a_sample(self):
        program = fixtures.build("calls", {"calls.c": CALLS})
        listing = run("objdump", "-d", "--disassemble=main", program.elf).text
        after_call = re.search(r"call .*<middle>\n *(\w+):", listing)[1]
        calls = {(source.name, target.name) for source, target in
                 bolt.Fdata(convert(program.elf, f"S {after_call} 500\n").stdout).branches}
        self.assertLessEqual({("main", "middle"), ("middle", "leaf")}, calls)
        self.assertNotIn("never", {target for _, target in calls})

    def test_an_endless_loop_without_samples_does_not_outweigh_the_program(self):
        program = fixtures.build("endless", {"endless.c": ENDLESS}, "gcc", "-O1")
        listing = run("objdump", "-d", "--disassemble=main", program.elf).text
        after_call = re.search(r"call .*<work>\n *(\w+):", listing)[1]
        before_stop = re.search(r"(\w+):.*call .*<stop>", listing)[1]
        branches = bolt.Fdata(convert(program.elf, f"S {after_call} 500\nS {before_stop} 1\n").stdout).branches
        calls = {target.name: counts.count for (source, target), counts in branches.items() if not target.offset}
        self.assertLess(0, calls["stop"])
        self.assertLess(calls["leave"], calls["work"])

    def test_loops_without_samples_run_no_more_than_could_have_gone_unseen(self):
        program = fixtures.build("nested", {"nested.c": NESTED}, "gcc", "-O1")
        listing = run("objdump", "-d", "--disassemble=main", program.elf).text
        lines = "".join(f"S {address} 500\n" for address in re.findall(r"^ *(\w+):\t", listing, re.M))
        branches = bolt.Fdata(convert(program.elf, lines).stdout).branches
        into = {edge: counts.count for edge, counts in branches.items() if edge[1].name == "nest"}
        calls = sum(count for (source, _), count in into.items() if source.name == "main")
        self.assertGreater(len(into), 3)
        self.assertLessEqual(max(into.values()), calls)

    def test_the_result_does_not_depend_on_the_number_of_threads(self):
        program = fixtures.sqlite()
        profile = self.write("samples", samples(program, 20000))
        alone = run("taskset", "-c", min(os.sched_getaffinity(0)), LBRCTL, "convert", program.elf, "-p", profile)
        self.assertSameLines(convert(program.elf, profile).stdout, alone.stdout)

    def test_a_real_recording_makes_no_function_stale(self):
        if not can_record():
            self.skipTest("perf may not record here")
        program, recording = fixtures.sqlite(), self.tmp / "perf.data"
        run("perf", "record", "-qN", "-e", "cpu-clock:u", "-F", 20000, "--user-regs", "-o", recording, program.elf,
            input=program.input)
        verdict = bolt.llvm_bolt(program.elf, convert(program.elf, recording).stdout)
        self.assertEqual(verdict.stale, 0)
        self.assertGreater(verdict.profiled, 10)


if __name__ == "__main__":
    harness.main()
