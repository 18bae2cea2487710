"""The outcomes of branches, from the registers in samples to the inferred profile."""
import os
import re
import shutil
import subprocess
import unittest
from pathlib import Path

from lib import fixtures, harness
from lib.bolt import Fdata
from lib.harness import lbrctl, run
from lib.perfdata import (BRANCH_CALL_STACK, BRANCH_HW_INDEX, BRANCH_STACK, CALLCHAIN, CGROUP, KERNEL, RAW, READ,
                          REGS_USER, Recording)
from lib.recorded import BIAS, OTHER_BIAS, PLAIN, Tiny, can_record, forks

AX, BX, FLAGS = 0, 1, 9
WITH_REGISTERS = PLAIN._replace(fields=PLAIN.fields | REGS_USER, registers=1 << AX | 1 << BX | 1 << FLAGS)
SECRET = 0x5EC2E75EC2E7

# Its arms are too short for samples to tell them apart.
FORK = """
    .text
    .globl main
    .type main, @function
main: dec %ebx
    test %eax, %eax
choice: je right
left: inc %ecx
    jmp join
right: inc %edx
join: test %ebx, %ebx
    jne main
    ret
    .size main, . - main
    .section .note.GNU-stack, "", @progbits
"""


def records(text, letter):
    return {line for line in text.splitlines() if line.startswith(f"{letter} ")}


class TestCase(harness.TestCase):
    def spooled(self, data, *options):
        """The batches that a push makes of a recording, given as a path or as bytes for a pipe."""
        spool = self.tmp / "spool"
        shutil.rmtree(spool, ignore_errors=True)
        source, input = ("-", data) if isinstance(data, bytes) else (data, b"")
        lbrctl("--dir", self.tmp / "absent", "push", "--retry", 0, "--spool", spool, *options, source, input=input)
        return "".join(path.read_text() for path in sorted(spool.glob("*.batch")))


class Reader(TestCase):
    @classmethod
    def setUpClass(cls):
        cls.tiny = Tiny()

    def recording(self, event=WITH_REGISTERS, elf=None, secret=SECRET, **options):
        """Three samples that are about to take main's branch, and one that is not."""
        recording = Recording(event)
        for pid, bias, values in ((10, BIAS, (1, 7)), (11, OTHER_BIAS, (0, 1))):
            recording.exec(pid)
            recording.load(pid, elf or self.tiny.elf, bias, inode=True)
            for value in values:
                recording.sample(pid, ip=bias + self.tiny.after_call, registers=(value, secret, 0x202), **options)
        return recording

    def of_the_branch(self, text):
        return {line for line in records(text, "O") if line.startswith(f"O {self.tiny.jump_back:x} ")}

    def check(self, recording, has_outcomes=True):
        tiny = self.tiny
        want = {f"O {tiny.jump_back:x} {tiny.main:x} 3", f"O {tiny.jump_back:x} {tiny.load:x} 1"}
        for data in (self.write("perf.data", recording.file()), recording.file(), recording.pipe()):
            for options in ((), ("--binary", tiny.elf)):
                text = self.spooled(data, *options)
                self.assertEqual(records(text, "S"), {f"S {tiny.after_call:x} 4"})
                self.assertEqual(self.of_the_branch(text), want if has_outcomes else set())

    def test_registers_tell_which_way_a_branch_goes(self):
        self.check(self.recording())

    def test_registers_are_found_among_other_fields(self):
        for fields, branch_types in ((READ | CALLCHAIN | RAW | CGROUP, 0),
                                     (BRANCH_STACK, BRANCH_CALL_STACK | BRANCH_HW_INDEX)):
            event = WITH_REGISTERS._replace(fields=WITH_REGISTERS.fields | fields, branch_types=branch_types)
            self.check(self.recording(event, stack=[(BIAS, BIAS)]))

    def test_compressed_records_give_the_same(self):
        recording = self.recording()
        recording.compressed(50)
        self.check(recording)

    def test_registers_that_do_not_describe_the_moment_give_none(self):
        self.check(self.recording(abi=0), has_outcomes=False)
        self.check(self.recording(abi=1), has_outcomes=False)
        self.check(self.recording(mode=KERNEL), has_outcomes=False)
        self.check(self.recording(WITH_REGISTERS._replace(name="cycles:pp", precise=2)), has_outcomes=False)

    def test_other_events_than_time_give_none(self):
        self.check(self.recording(WITH_REGISTERS._replace(name="cache-misses")), has_outcomes=False)

    def test_a_sample_that_lacks_some_registers_is_damage(self):
        recording = self.recording()
        recording.sample(10, ip=BIAS + self.tiny.after_call, registers=(1,))
        said = lbrctl("convert", self.tiny.elf, "-p", "-", input=recording.pipe(), status=1).stderr
        self.assertIn("a sample is too short", said)

    def test_nothing_that_leaves_depends_on_an_unused_register(self):
        one, other = (self.spooled(self.recording(secret=secret).pipe(), "--time", 10**9) for secret in (SECRET, 1))
        self.assertEqual(one, other)

    def feed_slowly(self, early, change, late):
        """Lets a push work through the start of a recording before `change`. Returns its batches."""
        command = (harness.LBRCTL, "--dir", self.tmp / "absent", "push", "--retry=0", "--spool", self.tmp / "spool")
        with subprocess.Popen([*command, "-"], stdin=subprocess.PIPE, stderr=subprocess.PIPE,
                              env=harness.environment()) as push:
            push.stdin.write(early)
            push.stdin.flush()
            change(push.pid)
            push.communicate(late, timeout=harness.TIMEOUT_S)
        self.assertIn(push.returncode, (0, 1))
        return "".join(path.read_text() for path in (self.tmp / "spool").glob("*.batch"))

    def long_recording(self, elf, **options):
        recording = Recording(WITH_REGISTERS)
        recording.load(10, elf, BIAS, **options)
        for _ in range(40):
            for _ in range(1000):
                recording.sample(10, ip=BIAS + self.tiny.after_call, registers=(1, 0, 0))
            recording.round()
        return recording

    def await_mapping(self, pid, path):
        harness.wait_until(lambda: str(path) in Path(f"/proc/{pid}/maps").read_text(), "the file to be mapped")

    def test_outcomes_of_a_file_that_turns_out_not_to_have_run_are_dropped(self):
        def replace(pid):
            self.await_mapping(pid, path)
            os.replace(shutil.copy(other.elf, self.tmp / "new"), path)

        other, path = Tiny("-Wl,--build-id=0x0123456789abcdef"), shutil.copy(self.tiny.elf, self.tmp / "app")
        recording = self.long_recording(path)
        early = recording.pipe()
        recording.build_ids[str(path)] = bytes.fromhex(other.build_id)
        text = self.feed_slowly(early, replace, recording.build_id_rows())
        self.assertIn(f"binary={other.build_id}", text)
        self.assertEqual((records(text, "S"), records(text, "O")), ({f"S {other.after_call:x} 40000"}, set()))

    def test_a_file_that_is_emptied_meanwhile_is_not_read_again(self):
        def empty(pid):
            self.await_mapping(pid, path)
            harness.wait_until(lambda: ") S " in Path(f"/proc/{pid}/stat").read_text(), "the push to wait for input")
            os.truncate(path, 0)

        path = shutil.copy(self.tiny.elf, self.tmp / "app")
        data = self.long_recording(path, inode=True).pipe()
        self.assertEqual(records(self.feed_slowly(data[:-1000], empty, data[-1000:]), "O"), set())


@unittest.skipUnless(can_record(), "this kernel does not let perf record")
class RealPerf(TestCase):
    def record(self, *options):
        command = ("perf", "record", "-qN", "-e", "cpu-clock:u", "--user-regs")
        return run(*command, *options, "-o", "-", forks(), "exec").stdout

    def test_each_outcome_is_an_edge_of_the_code(self):
        code = re.findall(r"^ *(\w+):\t(\S+) *(\w*)", run("objdump", "-d", "--no-show-raw-insn", forks()).text, re.M)
        edges = {at: {target, after[0]} for (at, name, target), after in zip(code, code[1:]) if name[0] == "j"}
        for options in ((), ("-z", "-g")):
            outcomes = [line.split() for line in records(self.spooled(self.record(*options), "--binary", forks()), "O")]
            self.assertTrue(any(branch in edges for _, branch, _, _ in outcomes))
            for _, branch, to, _ in outcomes:
                self.assertIn(to, edges.get(branch, {to}))

    def test_the_text_of_such_a_recording_gives_its_samples(self):
        data = self.write("perf.data", self.record())
        text = run("perf", "script", "-i", data, "--show-mmap-events", "--show-task-events").stdout
        self.assertEqual(records(self.spooled(text, "--binary", forks()), "S"),
                         records(self.spooled(data, "--binary", forks()), "S"))


class Export(TestCase):
    def setUp(self):
        program = fixtures.build("fork", {"fork.s": FORK})
        self.elf, self.id = program.elf, program.build_id
        symbols = re.findall(r"^(\w+) \w (\w+)$", run("nm", self.elf).text, re.M)
        self.at = {name: int(address, 16) for address, name in symbols}
        self.samples = f"E cpu-clock:u:\nS {self.at['main']:x} 500\nS {self.at['join']:x} 500\n"

    def outcomes(self, arm):
        return f"O {self.at['choice']:x} {self.at[arm]:x} 400\n"

    def hotter_arm(self, fdata):
        counts = {edge[1].offset: count.count for edge, count in Fdata(fdata).branches.items()
                  if edge[0].offset == self.at["choice"] - self.at["main"]}
        return max(("left", "right"), key=lambda arm: counts.get(self.at[arm] - self.at["main"], 0))

    def test_they_steer_inference_with_and_without_a_daemon(self):
        daemon = self.start_daemon()
        for arm in ("left", "right"):
            text = self.samples + self.outcomes(arm)
            daemon.lbrctl("push", "--binary", self.elf, "-l", f"arm={arm}", "-", input=text)
            converted = harness.convert(self.elf, text).stdout
            self.assertEqual(self.hotter_arm(converted), arm)
            self.assertEqual(daemon.lbrctl("export", self.id, "-l", f"arm={arm}").stdout, converted)

    def test_they_change_no_plain_profile(self):
        for options in (("--no-infer",), ("--format", "preagg")):
            self.assertEqual(harness.convert(self.elf, self.samples + self.outcomes("left"), *options).stdout,
                             harness.convert(self.elf, self.samples, *options).stdout)

    def test_they_make_no_profile_alone(self):
        self.assertIn("would be empty", harness.convert(self.elf, self.outcomes("left"), status=1).stderr)

    def test_they_are_listed_but_do_not_count_as_samples(self):
        daemon = self.start_daemon()
        daemon.lbrctl("push", "--binary", self.elf, "-", input=self.samples + self.outcomes("left"))
        daemon.restart()
        listed = daemon.lbrctl("list", "--json", self.id).json()
        self.assertEqual({series["kind"]: series["count"] for series in listed["series"]},
                         {"samples": 1000, "outcomes": 400})
        self.assertEqual(listed["count"], 1000)


if __name__ == "__main__":
    harness.main()
