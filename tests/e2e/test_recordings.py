"""lbrctl convert on perf.data and perf script text: from softlbr, from perf itself, and made to order."""
import os
import pty
import random
import re
import shutil
import subprocess
import unittest

from lib import bolt, fixtures, harness
from lib.bolt import Fdata, Location
from lib.harness import lbrctl, run
from lib.perfdata import (ADDR, BRANCH_ANY, BRANCH_ANY_CALL, BRANCH_CALL_STACK, BRANCH_HW_INDEX, BRANCH_STACK,
                          CALLCHAIN, CPU, ID, IDENTIFIER, IP, KERNEL_ADDRESS, MISPREDICTED, PERIOD, RAW, READ,
                          RETURN, STREAM_ID, TID, TIME, USER, Event, Recording, code_segments, record, words)
from lib.recorded import BIAS, OTHER_BIAS, PLAIN, Tiny, can_record, counted, forks

SHOW = ("--show-mmap-events", "--show-task-events")


def script(data, *options):
    return run("perf", "script", "-f", "-i", data, *options).stdout


class Softlbr(harness.TestCase):
    def test_perf_data_gives_the_answer_of_perf2bolt(self):
        for program in (fixtures.machine(), fixtures.machine("gcc", "-no-pie"),
                        fixtures.machine("clang-22", *fixtures.LLD), fixtures.machine(fixtures.AARCH64_GCC)):
            with self.subTest(program.elf):
                want = program.answer(program.perf_data)
                self.assertSameLines(lbrctl("convert", program.elf, "-p", program.perf_data).stdout, want)
                piped = lbrctl("convert", program.elf, "-p", "-", input=program.perf_data.read_bytes())
                self.assertSameLines(piped.stdout, want)

    def test_perf_script_gives_the_same_with_any_usual_fields(self):
        program = fixtures.machine()
        for fields in ("+brstack", "pid,brstack", "ip,brstack", "comm,pid,tid,time,period,event,ip,sym,brstack"):
            with self.subTest(fields):
                text = self.write("script.txt", script(program.perf_data, *SHOW, "--header", "-F", fields))
                self.assertSameLines(lbrctl("convert", program.elf, "-p", text).stdout,
                                     program.answer(program.perf_data))

    def test_a_bolted_program_keeps_the_edges_after_calls_into_libraries(self):
        def inner_counts(fdata):
            return {edge: counts.count for edge, counts in Fdata(fdata).branches.items() if edge[0].name != "[unknown]"}

        program = fixtures.machine().bolted()
        got = lbrctl("convert", program.elf, "-p", program.perf_data).stdout
        self.assertEqual(inner_counts(got), inner_counts(lbrctl("convert", program.elf, "-p", program.sampled).stdout))

    def test_another_bolted_variant_is_refused(self):
        one, other = fixtures.machine().bolted(), fixtures.machine().bolted("-reorder-blocks=reverse")
        self.assertIn("another BOLTed variant", lbrctl("convert", other.elf, "-p", one.perf_data, status=1).stderr)


@unittest.skipUnless(can_record(), "this kernel does not let perf record")
class RealPerf(harness.TestCase):
    def record(self, *options, mode="exec"):
        path, command = self.tmp / "perf.data", ("perf", "record", "-q", "-N", "-e", "cpu-clock:u")
        if options[-1:] == ("-",):
            return self.write("pipe.data", run(*command, *options, forks(), mode).stdout)
        run(*command, *options, "-o", path, forks(), mode)
        return path

    def test_plain_samples_give_the_counts_of_perf2bolt(self):
        for options in ((), ("-z",), ("-o", "-"), ("-z", "-o", "-"), ("--buildid-mmap", "-d")):
            with self.subTest(options):
                data = self.record(*options)
                got = Fdata(lbrctl("convert", forks(), "-p", "-", "--no-infer", input=data.read_bytes()).stdout)
                self.assertEqual(got.headers, ["no_lbr cpu-clock:u:"])
                in_spin = sum(count for place, count in got.samples.items() if place.name == "spin/1")
                self.assertEqual(in_spin, script(data, "-F", "ip,sym").count(b" spin\n"))
                if "-d" not in options:
                    self.assertEqual(got.samples, Fdata(bolt.perf2bolt(forks(), data, "-ba")).samples)

    def test_text_gives_the_same_as_its_recording(self):
        for options in ((), ("-g", "--user-callchains"), ("-d", "--sample-cpu")):
            data = self.record(*options, mode="fork")
            want = lbrctl("convert", forks(), "-p", data).stdout
            for fields in ((), ("-F", "pid,event,ip,dso"), ("-G", "-F", "comm,tid,event,ip"), ("-F", "+srcline")):
                with self.subTest(options=options, fields=fields):
                    text = script(data, *SHOW, *fields)
                    self.assertEqual(lbrctl("convert", forks(), "-p", "-", input=text).stdout, want)


class MadeToOrder(harness.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.tiny = Tiny()

    def start(self, *events, **options):
        recording = Recording(*events, **options)
        recording.exec(10)
        recording.load(10, self.tiny.elf, BIAS)
        return recording

    def convert(self, data, *options, elf=None, **run_options):
        return lbrctl("convert", elf or self.tiny.elf, "-p", self.write("perf.data", data), *options, **run_options)

    def check(self, recording, want, *options, elf=None, as_text=True):
        """The file, a pipe of it, pipe mode and perf's text must all give `want`. Returns the summary."""
        options = ("--format", "preagg", *options)
        result = self.convert(recording.file(), *options, elf=elf)
        self.assertEqual(set(result.text.splitlines()), want)
        inputs = {"file": recording.file(), "pipe mode": recording.pipe()}
        if as_text:
            fields = "+brstack" if recording.events[0].fields & BRANCH_STACK else "+pid"
            inputs["text"] = script(self.tmp / "perf.data", *SHOW, "--header", "-F", fields)
        for form, data in inputs.items():
            piped = lbrctl("convert", elf or self.tiny.elf, "-p", "-", *options, input=data)
            self.assertEqual(set(piped.text.splitlines()), want, form)
        return result.stderr

    def test_addresses_are_right_for_any_layout_of_segments(self):
        layouts = [(fixtures.LLD, 4096), (("-no-pie",), 4096), ((*fixtures.LLD, "-Wl,-z,max-page-size=65536"), 65536),
                   (("-Wl,-z,max-page-size=2097152",), 4096),
                   (("-Wl,-Ttext-segment=0x10000", "-shared", "-Wl,-Bsymbolic"), 4096)]
        for flags, page in layouts:
            with self.subTest(flags):
                tiny, recording = Tiny(*flags), Recording()
                bias = 0 if "-no-pie" in flags else BIAS
                recording.mmap(10, tiny.elf, bias or 0x400000, 4096, protection=1)
                recording.load(10, tiny.elf, bias, page=page)
                recording.sample(10, tiny.loop(bias))
                self.check(recording, tiny.turns(1), elf=tiny.elf)

    def test_each_sample_goes_by_the_mappings_of_its_process_at_that_time(self):
        tiny, recording = self.tiny, self.start()
        other = shutil.copy(fixtures.machine().elf, self.tmp / "other")
        recording.load(20, tiny.elf, OTHER_BIAS)
        recording.sample(20, tiny.loop(OTHER_BIAS))
        recording.sample(20, tiny.loop())  # not this process's address
        recording.fork(11, 10)
        recording.sample(11, tiny.loop())
        recording.exec(11)
        recording.sample(11, tiny.loop())  # gone with the exec
        recording.fork(10, 10, tid=12)
        recording.sample(10, tiny.loop(), tid=12)
        recording.load(10, other, BIAS)  # dlclose, dlopen
        recording.sample(10, tiny.loop())
        recording.exit(20)
        recording.fork(20, 10)  # the PID is used again
        recording.sample(20, tiny.loop(OTHER_BIAS))
        recording.load(10, tiny.elf, BIAS)
        recording.sample(10, tiny.loop())
        summary = self.check(recording, tiny.turns(4))
        self.assertEqual([counted(summary, reason) for reason in ("kept", "in no mapped", "no mmap", "in other bin")],
                         [12, 6, 3, 3])
        self.check(recording, tiny.turns(3), "--pid", "10,11")

    def test_a_process_outlives_its_first_thread_and_many_others(self):
        recording = self.start()
        recording.fork(10, 10, tid=11)
        recording.exit(10)
        for pid in range(100, 5100):
            recording.fork(pid, 10)
            recording.exit(pid)
        recording.sample(10, self.tiny.loop(), tid=11)
        self.check(recording, self.tiny.turns(1), as_text=False)

    def test_records_are_taken_in_the_order_of_their_times(self):
        recording, generator = Recording(), random.Random(4)
        for number in range(3000):
            bias = BIAS + number * 2**21
            recording.exec(10)
            recording.load(10, self.tiny.elf, bias)
            for _ in range(8):
                recording.sample(10, self.tiny.loop(bias))
        in_order, recording.records = recording.records, []
        late = []
        for at in range(0, len(in_order), 500):  # as from two CPUs, one of which is a round behind
            cpus = [[], []]
            for each in in_order[at:at + 500]:
                generator.choice(cpus).append(each)
            recording.records += cpus[0] + late
            recording.round()
            late = cpus[1]
        recording.records += late
        self.check(recording, self.tiny.turns(24000), as_text=False)

    def test_sample_layouts_old_and_new(self):
        usual = IP | TID | TIME | BRANCH_STACK
        for events in ([Event(attr_bytes=80)], [Event(fields=usual | ADDR | ID | STREAM_ID | CPU | CALLCHAIN | RAW)],
                       [Event(fields=usual | READ | ID, branch_types=BRANCH_ANY | BRANCH_HW_INDEX)],
                       [Event(fields=usual | IDENTIFIER | CPU), Event("branches:u", usual | IDENTIFIER | RAW | PERIOD)],
                       [Event(fields=usual | ID, attr_bytes=144), Event("branches:u", usual | ID, attr_bytes=144)]):
            with self.subTest(events):
                recording = self.start(*events)
                for event in range(len(events)):
                    recording.sample(10, self.tiny.loop(), event=event)
                self.check(recording, self.tiny.turns(len(events)), as_text=events[0].attr_bytes <= 128)

    def test_compressed_records_may_be_cut_anywhere(self):
        for kind, piece_bytes in ((81, 7), (83, 1001)):
            recording = self.start()
            for _ in range(5000):
                recording.sample(10, self.tiny.loop())
            recording.compressed(piece_bytes, kind)
            self.check(recording, self.tiny.turns(5000), as_text=False)

    def test_kernel_entries_and_padding_are_counted_and_bridged(self):
        recording = self.start()
        newest, middle, oldest = self.tiny.loop()
        interrupt = [(KERNEL_ADDRESS, newest[0]), (newest[0], KERNEL_ADDRESS)]
        recording.sample(10, [newest, *interrupt, middle, (*oldest, 0), (0, 0), (0, 0), (0, 0)])
        summary = self.check(recording, self.tiny.turns(1))
        self.assertEqual([counted(summary, "in the kernel"), counted(summary, "0x0/0x0")], [2, 3])
        self.assertIn("1 samples with 8 branches", summary)
        recording.sample(99, [newest, *interrupt, (0, 0)])
        summary = self.check(recording, self.tiny.turns(1))
        self.assertEqual([counted(summary, reason) for reason in ("in the kernel", "0x0/0x0", "no mmap")], [4, 4, 1])
        self.assertEqual(counted(self.check(recording, self.tiny.turns(1), "--pid", "10"), "in other processes"), 4)

    def test_mispredictions_and_returns_are_kept(self):
        tiny, recording = self.tiny, self.start()
        recording.sample(10, [(*tiny.loop()[0], MISPREDICTED), (*tiny.loop()[1], RETURN)])
        recording.sample(10, [tiny.loop()[0], (OTHER_BIAS, BIAS + tiny.after_call, RETURN)])
        self.check(recording, {f"B {tiny.jump_back:x} {tiny.main:x} 2 1",
                               f"T {2**64 - 3:x} {tiny.after_call:x} {tiny.jump_back:x} 1",
                               f"R {tiny.leave_leaf:x} {tiny.after_call:x} {tiny.jump_back:x} 1"})

    def test_stacks_that_are_no_full_history_give_no_runs(self):
        tiny = self.tiny
        calls = self.start(Event(branch_types=BRANCH_ANY_CALL))
        calls.sample(10, [tiny.loop()[2]] * 2)
        self.check(calls, {f"B {tiny.call_leaf:x} {tiny.leaf:x} 2 0"}, as_text=False)
        chain = self.start(Event(branch_types=BRANCH_CALL_STACK))
        chain.sample(10, [tiny.loop()[2]])
        self.check(chain, {"E cycles:u:", f"S {tiny.leaf:x} 1"}, as_text=False)

    def test_text_on_huge_pages_stays_and_other_anonymous_code_is_lost(self):
        for path in ("//anon", "/anon_hugepage (deleted)", "/mnt/huge/libhugetlbfs.tmp.Xa41bc (deleted)"):
            recording = self.start()
            recording.mmap(10, path, BIAS, 2**21)
            recording.sample(10, self.tiny.loop())
            recording.mmap(20, path, BIAS, 2**21)  # where this process has no text
            recording.load(20, self.tiny.elf, OTHER_BIAS)
            recording.sample(20, self.tiny.loop())
            recording.mmap(10, path, BIAS, 2**16)
            recording.sample(10, self.tiny.loop())
            self.assertEqual(counted(self.check(recording, self.tiny.turns(2)), "in no mapped file"), 3)

    def test_the_given_file_stands_for_one_that_is_gone(self):
        for path, build_id in (("/gone/with spaces (1)/tiny (deleted)", None), ("/gone/renamed", self.tiny.build_id)):
            recording = Recording()
            recording.load(10, self.tiny.elf, BIAS, path, build_id=build_id)
            recording.sample(10, self.tiny.loop())
            self.check(recording, self.tiny.turns(1), as_text=not build_id)

    def test_a_recording_of_another_build_is_refused(self):
        listed, mapped = Recording(), Recording()
        listed.load(10, self.tiny.elf, BIAS, "/gone/tiny", build_id="ab" * 20)
        (address, offset, _), = code_segments(self.tiny.elf)
        mapped.mmap(10, "/gone/tiny", BIAS + address, 4096, offset,
                    identity=b"\x14\0\0\0" + b"\xab" * 20, misc=USER | 1 << 14)
        for recording in (listed, mapped):
            recording.sample(10, self.tiny.loop())
            self.assertRegex(self.convert(recording.file(), status=1).stderr, f"another build.*{'ab' * 20}")
            self.check(recording, self.tiny.turns(1), "--ignore-build-id")

    def test_two_builds_with_one_name_are_kept_apart(self):
        recording = Recording()
        for pid, elf in ((10, self.tiny.elf), (20, Tiny("-Wl,--build-id=md5").elf)):
            recording.load(pid, elf, BIAS, "/gone/tiny", inode=True)
            recording.sample(pid, self.tiny.loop())
        self.check(recording, self.tiny.turns(1))
        copy = shutil.copy(self.tiny.elf, self.tmp)
        self.assertIn("--pid", self.convert(recording.file(), elf=copy, status=1).stderr)
        self.check(recording, self.tiny.turns(1), "--pid", "10", elf=copy)

    def test_the_skylake_fix_is_for_bolted_code_on_such_a_cpu(self):
        bolted = fixtures.machine().bolted()
        branch, target = next(line.split()[1:3] for line in bolted.exact.read_text().splitlines()
                              if line.startswith("T ") and " 0 " not in line)
        for elf, cpuid, lost in ((bolted.elf, "GenuineIntel,6,85,4", 2), (bolted.elf, "GenuineIntel,6,143,8", 0),
                                 (self.tiny.elf, "GenuineIntel,6,85,4", 0)):
            recording = Recording(cpuid=cpuid)
            recording.load(10, elf, BIAS)
            entry = (BIAS + int(branch, 16), BIAS + int(target, 16)) if elf == bolted.elf else self.tiny.loop()[0]
            recording.sample(10, [entry] * 32)
            for data in (recording.file(), recording.pipe()):
                summary = lbrctl("convert", elf, "-p", "-", "--max-misfit", "100", input=data).stderr
                self.assertEqual([counted(summary, "kept"), counted(summary, "Skylake")], [32 - lost, lost])

    def test_events_are_never_mixed(self):
        recording = self.start(*(Event(name, PLAIN.fields | ID) for name in ("cycles:u", "cache-misses:u")))
        recording.sample(10, ip=BIAS + self.tiny.main)
        recording.sample(10, ip=BIAS + self.tiny.leaf, event=1)
        self.assertRegex(self.convert(recording.file()).stderr, "left out .*cache-misses.*--event")
        self.check(recording, {"E cycles:u:", f"S {self.tiny.main:x} 1"})
        self.check(recording, {"E cache-misses:u:", f"S {self.tiny.leaf:x} 1"}, "--event", "cache-misses:u")

    def test_memory_samples_are_rebased_into_data_objects(self):
        fields = PLAIN.fields | ADDR | ID
        recording = self.start(Event("cycles:u", fields), Event("cpu/mem-loads,ldlat=30/P", fields))
        recording.sample(10, ip=BIAS + self.tiny.main, address=BIAS + self.tiny.counter)
        for address in (BIAS + self.tiny.counter + 0x8000, BIAS + self.tiny.counter + 0x8000, 0x7FFC00000000):
            recording.sample(10, ip=BIAS + self.tiny.load, address=address, event=1)
        want = f"no_lbr cycles:u:\n1 main 0 1\n4 main {self.tiny.load - self.tiny.main:x} 4 counter 8000 2\n"
        self.assertEqual(self.convert(recording.file(), "--no-infer").text, want)
        self.assertEqual(self.convert(recording.file(), "--no-infer", "--onto", self.tiny.elf).text, want)
        self.assertEqual(self.convert(recording.file()).text.splitlines()[-1], want.splitlines()[-1])
        for fields in ("pid,event,addr,ip", "+addr"):
            text = script(self.tmp / "perf.data", *SHOW, "-F", fields)
            self.assertEqual(lbrctl("convert", self.tiny.elf, "-p", "-", "--no-infer", input=text).text, want)

    def test_a_cut_is_an_error_with_its_offset_unless_asked_for(self):
        recording = self.start()
        for _ in range(3):
            recording.sample(10, self.tiny.loop())
        last = recording.records[-1]
        for whole in (recording.file(), recording.pipe()):
            at = whole.index(last)
            for data in (whole[:at + 5], whole[:at + 50], whole[:at] + bytes(len(whole) - at)):
                self.assertRegex(self.convert(data, status=1).stderr, f"offset {at}: .*--keep-partial")
                kept = self.convert(data, "--keep-partial", "--format", "preagg")
                self.assertEqual(set(kept.text.splitlines()), self.tiny.turns(2))
        whole = recording.file()
        for size in range(8, len(whole), 41):
            self.assertRegex(self.convert(whole[:size], status=1).stderr, r"offset \d+: ")
        unfinished = whole[:48] + words(0) + whole[56:whole.index(last) + len(last)]
        self.assertIn("not finished", self.convert(unfinished, status=1).stderr)
        self.assertEqual(counted(self.convert(unfinished, "--keep-partial").stderr, "kept"), 9)

    def test_damage_and_emptiness_are_errors(self):
        self.assertIn("no samples", self.convert(self.start().file(), status=1).stderr)
        self.assertIn("--threads", lbrctl("convert", self.tiny.elf, "-p", self.tmp, status=1).stderr)
        for damage in (record(9, bytes(16)), record(10, bytes(16)), record(81, b"not zstd")):
            recording = self.start()
            recording.sample(10, self.tiny.loop())
            recording.records.append(damage)
            data = recording.file()
            self.assertIn(f"offset {data.rindex(damage)}: ", self.convert(data, "--keep-partial", status=1).stderr)

    def test_text_of_any_version_and_with_odd_commands(self):
        (address, offset, _), = code_segments(self.tiny.elf)
        mmap = f"PERF_RECORD_MMAP 10/10: [{BIAS + address:#x}(0x1000) @ {offset:#x}]: x /gone/tiny"
        endings = ("P/-/-/0", "-/-/-/12/", "PN/X/A/3/COND/-", "P/-/-/0//NON_SPEC_CORRECT_PATH")
        heads = ("10", "10/11", "tmux: server 10 [003] 5.000001: 7 cycles:u: 1234 add (/bin/x)",
                 "Worker 1 10 cycles:u:")
        lines = [head + "".join(f"  {source:#x}/{target:#x}/{ending}" for source, target in self.tiny.loop())
                 for head, ending in zip(heads, endings)]
        text = "\r\n".join(["\ufeff# a comment", mmap, " #10 more", *lines, ""])
        self.assertEqual(set(self.convert(text, "--format", "preagg").text.splitlines()), self.tiny.turns(4))
        self.assertIn("line 6: the branch stack", self.convert(text.replace("PN/X", "Q/X"), status=1).stderr)
        self.assertRegex(self.convert(text[:-30], status=1).stderr, r"line 7, offset \d+: .* cut short")
        self.assertEqual(counted(self.convert(text[:-30], "--keep-partial").stderr, "kept"), 9)
        self.assertIn("--show-mmap-events", self.convert(lines[0] + "\n", status=1).stderr)

    def test_a_stack_may_follow_a_source_line(self):
        recording = self.start()
        recording.load(20, self.tiny.elf, OTHER_BIAS)
        recording.sample(10, self.tiny.loop())
        text = script(self.write("whole.data", recording.file()), *SHOW, "-F", "pid,ip,srcline,brstack")
        self.assertEqual(set(self.convert(text, "--format", "preagg").text.splitlines()), self.tiny.turns(1))

    def test_text_without_a_last_line_feed_is_whole_only_if_it_looks_so(self):
        def kept(text, *options):
            return counted(self.convert(text, *options).stderr, "kept")

        stacks, plain = self.start(), self.start(PLAIN)
        for _ in range(2):
            stacks.sample(10, self.tiny.loop() * 4)
            plain.sample(10, ip=BIAS + self.tiny.main)
        for recording, fields, each in ((stacks, "pid,brstack", 12), (stacks, "+brstack", 12),
                                        (plain, "pid,event,ip", 1), (plain, "+pid", 1)):
            with self.subTest(fields):
                text = script(self.write("whole.data", recording.file()), *SHOW, "-F", fields).rstrip()
                self.assertEqual(kept(text), 2 * each)
                for cut in (text[:-1], text[:-3], text[:text.rindex(b" ")]):
                    self.assertIn("cut short", self.convert(cut, status=1).stderr)
                    self.assertEqual(kept(cut, "--keep-partial"), each)
        plain.exit(10)
        self.assertEqual(kept(script(self.write("whole.data", plain.file()), *SHOW).rstrip()), 2)

    def test_a_long_pipe_takes_flat_memory_and_shows_progress_on_a_terminal(self):
        def peak_kb():
            with open(f"/proc/{process.pid}/status") as status:
                return int(re.search(r"VmHWM:\s*(\d+)", status.read())[1])

        def feed(megabytes):
            for _ in range(megabytes):
                recording.records = []
                recording.sample(10, self.tiny.loop() * 800)
                recording.records *= 18
                recording.round()
                process.stdin.write(b"".join(recording.records))

        def feed_until_shown():
            feed(5)
            try:
                return b"\rread " in os.read(terminal, 4096)
            except BlockingIOError:
                return False

        recording, (terminal, stderr) = self.start(), pty.openpty()
        self.addCleanup(os.close, terminal)
        os.set_blocking(terminal, False)
        command = [harness.LBRCTL, "convert", self.tiny.elf, "-p", "-", "-o", self.tmp / "out"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=stderr, env=harness.environment()) as process:
            os.close(stderr)
            process.stdin.write(recording.pipe())
            feed(20)
            harness.wait_until(feed_until_shown, "the progress line")
            early = peak_kb()
            feed(150)
            recording.now = 10**9  # as if the clock had been set back
            feed(150)
            self.assertLess(peak_kb() - early, 20_000)
        self.assertEqual(process.returncode, 0)
        self.assertIn(Location("leaf", 0), [target for _, target in Fdata((self.tmp / "out").read_bytes()).branches])


if __name__ == "__main__":
    harness.main()
