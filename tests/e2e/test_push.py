"""What lbrctl push tells the daemon beside the counts, and how it keeps from counting twice."""
import json
import re
import shutil
import socket
import threading

from lib import harness
from lib.perfdata import IDENTIFIER, Recording
from lib.recorded import BIAS, PLAIN, Tiny
from lib.traffic import APP, records, stored, total


class Push(harness.TestCase):
    def setUp(self):
        self.daemon, self.tiny, self.other = self.start_daemon(), Tiny(), Tiny("-Wl,--build-id=md5")

    def record(self, name, *programs, start=10**9):
        recording = Recording()
        recording.now = start
        for pid, program in enumerate(programs, 10):
            recording.load(pid, program.elf, BIAS, build_id=program.build_id)
            recording.sample(pid, program.loop())
        return self.write(name, recording.file())

    def describe(self, name):
        return self.daemon.get(f"/v1/binaries/{name}").json()

    def test_a_recording_counts_once_in_any_company(self):
        first, second = self.record("a", self.tiny), self.record("b", self.tiny, start=2 * 10**9)
        self.daemon.lbrctl("push", first, first)
        self.assertIn("--id", self.daemon.lbrctl("push", "-", input=first.read_bytes()).stderr)
        self.daemon.lbrctl("push", "--binary", self.tiny.elf, second, first)
        self.assertEqual(stored(self.daemon, self.tiny.build_id), self.tiny.turns(2))
        self.daemon.lbrctl("push", "--id", "again", first)
        self.assertEqual(stored(self.daemon, self.tiny.build_id), self.tiny.turns(3))

    def test_a_lost_reply_says_how_to_repeat(self):
        def pass_on_without_reply():
            with mute.accept()[0] as client, client.makefile("rb") as lines, self.daemon.ingest() as ingest:
                ingest.ask(b"".join(iter(lines.readline, b"END\n")) + b"END\n")

        push = ["push", "--binary-id", APP, self.write("text", records(3))]
        with socket.create_server(str(self.tmp / "ingest.sock"), family=socket.AF_UNIX) as mute:
            thread = threading.Thread(target=pass_on_without_reply)
            thread.start()
            advice = harness.lbrctl("--dir", self.tmp, *push, "--retry", 0, status=1).stderr
            thread.join()
        self.daemon.lbrctl(*push, *re.search(r"repeat this command with (--id) (\w+)", advice).groups())
        self.assertEqual(total(self.daemon), 3)

    def test_several_binaries_are_taken_from_a_file_a_pipe_or_text(self):
        third = Tiny("-Wl,--build-id=0x12345678")
        both = ["push", "--binary", self.tiny.elf, "--binary", self.other.elf, "--program", "pair"]
        self.daemon.lbrctl(*both, self.record("a", self.tiny, self.other, third))
        log = self.daemon.lbrctl(*both, "-", input=self.record("b", self.tiny).read_bytes()).stderr
        self.assertRegex(log, r"^standard input: (?s:.*)warning: standard input: ")
        self.assertNotIn("/proc/", log)
        self.daemon.lbrctl("push", self.tmp / "b")
        self.daemon.lbrctl(*both, self.record("c", third), status=1)
        self.assertEqual(stored(self.daemon, self.tiny.build_id), self.tiny.turns(2))
        self.assertEqual(stored(self.daemon, self.other.build_id), self.other.turns(1))
        self.assertIn("name no binary", self.daemon.lbrctl(*both, "-", input=records(1), status=2).stderr)
        self.daemon.lbrctl(*both, "-", input=f"B {self.other.build_id}:1 2 1 0\nB 12345678:1 2 1 0\n")
        self.assertEqual([(binary["program"], binary["batches"]) for binary in self.daemon.get("/v1/binaries").json()],
                         [("pair", 2)] * 2)

    def test_a_binary_answers_to_every_name_that_it_was_seen_under(self):
        recording = self.record("a", self.tiny)
        self.daemon.lbrctl("push", recording)
        self.daemon.lbrctl("add", shutil.copy(self.tiny.elf, self.tmp / "100% new"))
        self.daemon.lbrctl("push", "--program", "search", recording)
        for name in ("tiny", "100%25%20new"):
            self.assertEqual((self.describe(name)["name"], self.describe(name)["program"]), ("tiny", "search"))
        self.daemon.lbrctl("add", "--program", "index", self.tiny.elf)
        self.assertEqual(self.describe("tiny")["program"], "index")
        self.daemon.lbrctl("push", "--program", "either", self.record("b", self.tiny, self.other), status=2)

    def test_push_and_convert_agree_on_the_cpu_time(self):
        recording, summary = Recording(PLAIN._replace(name="cycles:u")), self.tmp / "summary.json"
        recording.load(10, self.tiny.elf, BIAS, build_id=self.tiny.build_id)
        for _ in range(300):
            recording.sample(10, ip=BIAS + self.tiny.leaf)
        path = self.write("perf.data", recording.file())
        self.daemon.lbrctl("push", path)
        for command in (["export", self.tiny.elf], ["convert", self.tiny.elf, "-p", path]):
            self.daemon.lbrctl(*command, "--summary", summary)
            [seconds] = re.findall(r'"cpu_seconds": ([^,]+)', summary.read_text())
            self.assertAlmostEqual(float(seconds) * 3e9, 300)

    def test_events_that_watch_the_same_time_share_it(self):
        """A sample has a period of 1: a nanosecond, or a third of one in cycles."""
        summary = self.tmp / "summary.json"
        for names, ns in ((("cpu-clock", "task-clock"), 300), (("cycles:u", "cpu-clock"), 300),
                          (("cpu-clock", "instructions"), 300), (("cpu_core/cycles/", "cpu_atom/cycles/"), 200),
                          (("cpu_core/cycles/", "cpu_core/ref-cycles/", "cpu_atom/cycles/"), 200),
                          (("cpu_core/cycles/", "cpu_atom/cycles/", "cpu-clock"), 300)):
            recording = Recording(*(PLAIN._replace(name=name, fields=PLAIN.fields | IDENTIFIER) for name in names))
            recording.load(10, self.tiny.elf, BIAS, build_id=self.tiny.build_id)
            for number in range(300 * len(names)):
                recording.sample(10, ip=BIAS + self.tiny.leaf, event=number % len(names))
            harness.lbrctl("convert", self.tiny.elf, "-p", self.write("perf.data", recording.file()),
                           "--summary", summary)
            seconds = sum(source["cpu_seconds"] for source in json.loads(summary.read_text())["sources"])
            self.assertAlmostEqual(seconds * 1e9, ns, delta=3, msg=names)


if __name__ == "__main__":
    harness.main()
