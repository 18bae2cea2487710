"""Recordings through the daemon: lbrctl push and its spool."""
import os
import re
import shutil
import socket
import subprocess
import threading
import time

from lib import fixtures, harness
from lib.harness import lbrctl, run
from lib.perfdata import ADDR, Event, Recording
from lib.recorded import BIAS, OTHER_BIAS, PLAIN, Tiny, counted

DAY_S = 24 * 3600


class Case(harness.TestCase):
    def setUp(self):
        self.daemon, self.tiny = self.start_daemon(), Tiny()

    def push(self, recording, *options, **run_options):
        return self.daemon.lbrctl("push", self.write("perf.data", recording.file()), *options, **run_options).stderr

    def stored(self, binary, *options):
        return set(self.daemon.lbrctl("export", binary, "--format", "preagg", *options).text.splitlines())

    def recording_of(self, *elves, **options):
        recording = Recording()
        for pid, elf in enumerate(elves, 10):
            recording.load(pid, elf, BIAS, **options)
            recording.sample(pid, self.tiny.loop())
        return recording


class Push(Case):
    def test_one_push_gives_the_program_and_its_libraries(self):
        program = fixtures.machine()
        self.daemon.lbrctl("push", "-", input=program.perf_data.read_bytes())
        self.assertSameLines(self.daemon.lbrctl("export", "machine").stdout, program.answer(program.perf_data))
        self.assertTrue(self.stored("libc.so.6"))

    def test_a_branch_between_two_binaries_is_external_to_each(self):
        tiny, other, recording = self.tiny, Tiny("-Wl,--build-id=md5"), Recording()
        recording.load(10, tiny.elf, BIAS)
        recording.load(10, other.elf, OTHER_BIAS)
        recording.sample(10, [(OTHER_BIAS + other.leave_leaf, BIAS + tiny.after_call),
                              (BIAS + tiny.call_leaf, OTHER_BIAS + other.leaf)])
        self.push(recording)
        self.assertEqual(self.stored(tiny.elf), {f"B {tiny.call_leaf:x} 0 1 0", f"B 0 {tiny.after_call:x} 1 0"})
        self.assertEqual(self.stored(other.elf),
                         {f"T 0 {other.leaf:x} {other.leave_leaf:x} 1", f"B {other.leave_leaf:x} 0 1 0"})

    def test_a_push_can_be_narrowed_to_one_binary(self):
        recording = self.recording_of(self.tiny.elf, Tiny("-Wl,--build-id=md5").elf)
        self.push(recording, "--binary-id", self.tiny.build_id)
        self.push(recording, "--binary", self.tiny.elf, "--id", "again")
        self.assertEqual(self.stored("tiny"), self.tiny.turns(2))

    def test_a_repeated_token_adds_nothing_even_if_a_file_has_gone(self):
        first = shutil.copy(Tiny("-Wl,--build-id=0x0001020304050607").elf, self.tmp / "first")
        recording = self.recording_of(first, self.tiny.elf)
        self.push(recording, "--id", "once")
        os.remove(first)
        self.assertEqual(counted(self.push(recording, "--id", "once"), "the file is missing"), 3)
        self.assertEqual(self.stored("tiny"), self.tiny.turns(1))

    def test_a_token_counts_once_however_the_binary_is_named(self):
        other = Tiny("-Wl,--build-id=md5")
        recording = self.recording_of(self.tiny.elf, other.elf)
        for options in (("--binary", self.tiny.elf), (), ("--binary-id", other.build_id)):
            self.push(recording, "--id", "once", *options)
        self.assertEqual([self.stored(self.tiny.elf), self.stored(other.elf)], [self.tiny.turns(1), other.turns(1)])

    def test_a_file_that_is_not_the_one_recorded_is_not_used(self):
        path = shutil.copy(self.tiny.elf, self.tmp / "app")
        by_id, by_inode = self.recording_of(path, build_id=self.tiny.build_id), self.recording_of(path, inode=True)
        os.replace(shutil.copy(Tiny("-Wl,--build-id=md5").elf, self.tmp / "new"), path)
        for recording in (by_id, by_inode):
            self.assertEqual(counted(self.push(recording, status=1), "the file on disk is not the one"), 3)
        self.assertNotIn("app", self.daemon.lbrctl("list").text)

    def test_bolted_variants_go_by_inode(self):
        one, other = fixtures.machine().bolted(), fixtures.machine().bolted("-reorder-blocks=reverse")
        branch, target = re.search(r"^T ([1-9a-f]\w*) ([1-9a-f]\w*) ", one.exact.read_text(), re.M).groups()
        path, recording = shutil.copy(one.elf, self.tmp / "app"), Recording()
        recording.load(10, path, BIAS, inode=True, build_id=one.build_id)
        recording.sample(10, [(BIAS + int(branch, 16), BIAS + int(target, 16))])
        self.push(recording)
        os.replace(shutil.copy(other.elf, self.tmp / "new"), path)
        self.assertEqual(counted(self.push(recording, status=1), "the file on disk is not the one"), 1)
        self.assertEqual(self.stored(one.elf), {f"B {branch} {target} 1 0"})
        self.daemon.lbrctl("export", other.elf, status=1)

    def test_a_variant_that_was_copied_over_another_with_its_old_time_gets_none_of_its_counts(self):
        one, other = fixtures.machine().bolted(), fixtures.machine().bolted("-reorder-blocks=reverse")
        path, recording = shutil.copy(one.elf, self.tmp / "app"), Recording()
        recording.load(10, path, BIAS, inode=True, build_id=one.build_id)
        for branch, target in re.findall(r"^T ([1-9a-f]\w*) ([1-9a-f]\w*) ", one.exact.read_text(), re.M):
            recording.sample(10, [(BIAS + int(branch, 16), BIAS + int(target, 16))])
        data = self.write("perf.data", recording.file())
        harness.wait_until(lambda: os.stat(shutil.copy2(other.elf, path)).st_ctime_ns > data.stat().st_mtime_ns)
        self.assertIn("cannot confirm", self.daemon.lbrctl("push", data).stderr)
        self.daemon.lbrctl("add", one.elf)
        self.assertSameLines(self.daemon.lbrctl("export", one.elf).stdout,
                             lbrctl("convert", one.elf, "-p", data, "--ignore-build-id").stdout)

    def test_a_bolted_file_that_the_recording_cannot_confirm_gets_what_fits_it(self):
        program = fixtures.machine().bolted()
        self.assertIn("cannot confirm", self.daemon.lbrctl("push", program.perf_data).stderr)
        self.assertSameLines(self.daemon.lbrctl("export", program.elf).stdout,
                             lbrctl("convert", program.elf, "-p", program.perf_data).stdout)

    def test_a_deleted_file_is_reached_through_its_process(self):
        path = shutil.copy(fixtures.build("waits", {"waits.c": "int getchar(void); int main() { getchar(); }"}).elf,
                           self.tmp / "waits")
        main = int(re.search(r"(\w+) T main", run("nm", path).text)[1], 16)
        with subprocess.Popen(path, stdin=subprocess.PIPE) as process:
            recording = Recording(PLAIN)
            recording.load(process.pid, path, BIAS, f"{path} (deleted)", inode=True)
            recording.sample(process.pid, ip=BIAS + main)
            os.remove(path)
            self.push(recording)
        self.assertEqual(self.daemon.lbrctl("export", "waits", "--no-infer").text, "no_lbr cpu-clock:\n1 main 0 1\n")

    def test_the_empty_output_of_a_perf_that_failed_is_no_success(self):
        self.assertIn("standard input is empty", self.daemon.lbrctl("push", "-", status=1).stderr)
        self.assertIn("none is empty", self.push(self.recording_of(self.tiny.elf), self.write("none", "")))
        self.assertEqual(self.stored("tiny"), self.tiny.turns(1))

    def test_memory_samples_are_stored(self):
        recording = Recording(Event("mem-loads:u", Event().fields | ADDR))
        recording.load(10, self.tiny.elf, BIAS)
        recording.sample(10, self.tiny.loop(), ip=BIAS + self.tiny.load, address=BIAS + self.tiny.counter + 8)
        self.push(recording)
        self.assertRegex(self.daemon.lbrctl("export", "tiny").text, r"\n4 main \w+ 4 counter 8 1\n$")


class Spool(Case):
    def setUp(self):
        super().setUp()
        self.spool = self.tmp / "spool"
        self.options = ("--spool", self.spool, "--retry", "0")

    def drain(self, **options):
        return self.daemon.lbrctl("push", *self.options, **options).stderr

    def test_batches_and_binaries_wait_and_keep_their_time_and_labels(self):
        path, then = shutil.copy(self.tiny.elf, self.tmp / "my app"), int(time.time()) - 7200
        self.daemon.stop()
        for token in "ab":
            summary = self.push(self.recording_of(path), *self.options, "--time", then, "-l", "zone=a", "--id", token)
            self.assertIn("1 batch waits in the spool", summary)
        os.remove(path)
        self.drain(status=1)
        self.daemon.start()
        self.push(self.recording_of(self.tiny.elf), *self.options)
        self.drain()
        self.assertEqual(self.stored("my app", "--until", then + 600, "-l", "zone=a"), self.tiny.turns(2))
        self.assertEqual(self.stored("my app"), self.tiny.turns(3))
        self.assertEqual(list(self.spool.iterdir()), [])

    def test_an_unusable_one_is_an_error_that_loses_nothing(self):
        self.spool.touch()
        self.assertIn(str(self.spool), self.push(self.recording_of(self.tiny.elf), *self.options, status=1))
        self.assertEqual(self.stored(self.tiny.build_id), self.tiny.turns(1))

    def test_what_the_first_release_left_there_is_delivered_once(self):
        self.spool.mkdir()
        begin = f"BEGIN binary={self.tiny.build_id} id={'4f' * 16} time={int(time.time())} weight=3 label.k=a%20b%25=c"
        for _ in range(2):
            (self.spool / "000000000000.batch").write_text("\n".join([begin, *self.tiny.turns(1), "END\n"]))
            shutil.copy(self.tiny.elf, self.spool / f"{self.tiny.build_id}@old.elf")
            self.daemon.lbrctl("push", "--unattended", *self.options)
            self.assertEqual(list(self.spool.iterdir()), [])
            self.assertEqual(self.stored("old", "-l", "k=a b%=c"), self.tiny.turns(3))

    def test_a_batch_whose_reply_was_lost_counts_once(self):
        def relay_all_but_the_last_reply():
            with server.accept()[0] as client, client.makefile("rb") as lines, self.daemon.ingest() as ingest:
                client.sendall(ingest.ask(lines.readline()).encode() + b"\n")
                replies.append(ingest.ask(b"".join(iter(lines.readline, b"END\n")) + b"END\n"))

        self.daemon.lbrctl("add", self.tiny.elf)
        replies, server = [], self.enterContext(socket.socket(socket.AF_UNIX))
        server.bind(str(self.tmp / "ingest.sock"))
        server.listen()
        relay = threading.Thread(target=relay_all_but_the_last_reply, daemon=True)
        relay.start()
        data = self.recording_of(self.tiny.elf).file()
        summary = lbrctl("--dir", self.tmp, "push", *self.options, "-", input=data).stderr
        self.assertIn("1 batch waits in the spool", summary)
        relay.join()
        self.assertRegex(replies[0], "^OK")
        self.assertIn("from the spool: 1", self.drain())
        self.assertEqual(self.stored("tiny"), self.tiny.turns(1))

    def test_a_full_spool_drops_binaries_and_then_the_oldest_batches(self):
        self.daemon.stop()
        self.push(self.recording_of(self.tiny.elf), *self.options)
        for event in "abc":
            text = f"E {event}\n" + "".join(f"S {address:x} 1\n" for address in range(0x10000, 0x10000 + 40000))
            summary = self.daemon.lbrctl("push", *self.options, "--spool-limit", "1", "--binary-id", "abcd", "-",
                                         input=text).stderr
        self.assertRegex(summary, r"\.elf: the spool is full\n.*0\.batch: the spool is full\n.*1\.batch: ")
        self.assertEqual([path.read_text().split("\n")[1] for path in sorted(self.spool.iterdir())], ["E b", "E c"])

    def test_what_is_too_old_or_damaged_is_dropped_and_other_files_are_left(self):
        self.daemon.stop()
        for _ in range(3):
            self.push(self.recording_of(self.tiny.elf), *self.options)
        old, damaged, _ = sorted(self.spool.glob("*.batch"))
        os.truncate(damaged, 50)
        (self.spool / "notes").touch()
        for path in (old, self.spool / "notes"):
            os.utime(path, (0, time.time() - 3 * DAY_S - 60))
        self.daemon.start()
        self.assertRegex(self.drain(), "three days\n.*cut short\nbatches sent from the spool: 1")
        self.assertEqual(self.stored("tiny"), self.tiny.turns(1))
        self.assertEqual(os.listdir(self.spool), ["notes"])


if __name__ == "__main__":
    harness.main()
