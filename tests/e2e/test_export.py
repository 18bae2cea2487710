"""lbrctl export, add, id, list and status, and the output file."""
import os
import re
import resource
import shutil
import socket
import stat
import subprocess
import threading
import time

from lib import fixtures, harness
from lib.harness import LBRCTL, batch, lbrctl, run

HOUR = 3600


class Exports(harness.TestCase):
    def setUp(self):
        self.program = fixtures.machine()
        self.id = self.program.build_id
        self.answer = self.program.answer(self.program.exact)
        self.daemon = self.start_daemon()

    def push(self, profile, *attributes, binary_id=None):
        with self.daemon.ingest() as ingest:
            self.assertRegex(ingest.ask(batch(binary_id or self.id, profile.read_bytes(), *attributes)), "^OK")

    def export(self, *args, **options):
        return self.daemon.lbrctl("export", *args, **options)

    def test_a_binary_is_named_by_path_id_or_file_name(self):
        self.push(self.program.exact)
        self.assertRegex(self.export(self.id, status=1).stderr, f"no ELF file of binary {self.id}.*lbrctl add")
        for name in ([self.program.elf], [self.id], [f"0x{self.id.upper()}"], ["machine"], []):
            result = self.export(*name)
            self.assertSameLines(result.stdout, self.answer)
            self.assertIn("density", result.stderr)
        self.assertEqual(self.daemon.metric("lbrd_cache_misses_total"), 1)

    def test_an_export_is_reused_only_while_all_is_the_same(self):
        self.push(self.program.exact, "label.round=1")
        for _ in range(2):
            self.assertSameLines(self.export(self.program.elf).stdout, self.answer)
        self.assertEqual(self.daemon.metric("lbrd_exports_reused_total"), 1)
        self.export(self.id, "--min-density=1e15", status=1)
        self.push(self.program.sampled, "label.round=2")
        self.assertNotEqual(self.export(self.id).stdout, self.answer)
        self.daemon.lbrctl("forget", self.id)
        self.push(self.program.exact, "label.round=1")
        self.assertSameLines(self.export(self.program.elf).stdout, self.answer)

    def test_an_export_is_known_by_what_its_options_mean(self):
        self.push(self.program.exact)
        addresses = re.findall(r"^T ([0-9a-f]+) ", self.program.exact.read_text(), re.M)
        self.push(self.write("samples", "".join(f"S {address} 7\n" for address in addresses)))
        self.answer = self.export(self.program.elf).stdout
        self.assertEqual(self.daemon.get("/v1/top?event=").status, 200)
        for number, query in enumerate(["event=", "", "max-misfit=5.0%25&impute=0", "format=fdata&min-match="], 1):
            self.assertSameLines(self.daemon.get(f"/v1/profile?{query}").body, self.answer)
            self.assertEqual(self.daemon.metric("lbrd_exports_reused_total"), number)
        self.assertIn("no_lbr", self.daemon.get("/v1/profile?samples&no-infer").text)

    def test_a_name_that_two_builds_have_is_refused(self):
        other = fixtures.machine("gcc", "-O1")
        self.daemon.lbrctl("add", self.program.elf, other.elf)
        self.push(self.program.exact)
        self.push(other.exact, binary_id=other.build_id)
        error = self.export("machine", status=1).stderr
        self.assertIn(self.id, error)
        self.assertIn(other.build_id, error)
        self.assertIn("several binaries", self.export(status=1).stderr)
        self.assertIn("no binary has", self.export("nothing", status=1).stderr)

    def test_labels_and_times_select(self):
        now = int(time.time())
        self.push(self.program.exact, "label.zone=a%20&b", f"time={now - 5 * HOUR}")
        self.push(self.program.sampled, "label.zone=c", "label.tier=web", f"time={now}")
        sampled = self.program.answer(self.program.sampled)
        self.assertSameLines(self.export(self.program.elf, "-l", "zone=a &b").stdout, self.answer)
        self.assertSameLines(self.export(self.id, "--until", "2h").stdout, self.answer)
        self.assertSameLines(self.export(self.id, "--since", now - HOUR).stdout, sampled)
        self.assertSameLines(self.export("-l", "tier=web", "-l", "zone=c").stdout, sampled)
        self.assertIn("no traces in this selection", self.export(self.id, "-l", "zone=d", status=1).stderr)

    def test_traces_of_another_build_fail_the_export(self):
        self.push(fixtures.machine("gcc", "-O1").exact)
        self.assertRegex(self.export(self.program.elf, status=1).stderr, r"\d% of the counts do not fit")
        self.assertEqual(self.daemon.get(f"/v1/binaries/{self.id}/profile").status, 422)
        self.assertIn("density", self.export(self.id, "--max-misfit=100", "--min-density=1e15", status=1).stderr)

    def test_raw_traces_need_no_binary(self):
        self.push(self.program.exact)
        raw = self.write("raw", self.export(self.id, "--format", "preagg").stdout)
        self.assertSameLines(lbrctl("convert", self.program.elf, "-p", raw).stdout, self.answer)

    def test_a_full_cache_drops_binaries_and_exports_go_on(self):
        self.daemon.configure("[query]\ncache = 0\n")
        self.daemon.restart()
        self.push(self.program.exact)
        for _ in range(2):
            self.assertSameLines(self.export(self.program.elf).stdout, self.answer)
        self.assertEqual(self.daemon.metric("lbrd_cache_misses_total"), 2)
        harness.wait_until(lambda: self.daemon.metric("lbrd_cache_binaries") == 0)

    def test_list_and_status(self):
        self.push(self.program.exact, "label.zone=a")
        self.push(self.program.exact, "label.zone=b")
        self.push(self.program.exact, binary_id="abcd")
        self.daemon.lbrctl("add", self.program.elf)
        listed = {entry["id"]: entry for entry in self.daemon.lbrctl("list", "--json").json()}
        self.assertEqual({key: (entry["name"], entry["batches"]) for key, entry in listed.items()},
                         {self.id: ("machine", 2), "abcd": (None, 1)})
        self.assertEqual(listed[self.id]["count"], 2 * listed["abcd"]["count"])
        self.assertRegex(self.daemon.lbrctl("list", "-l", "zone=b").text, f"^ID .*\n{self.id} +relocs +1 .*machine\n$")
        series = self.daemon.lbrctl("list", "machine", "--json").json()["series"]
        self.assertEqual([each["labels"] for each in series], [{"zone": "a"}, {"zone": "b"}])
        self.assertIn("zone=b", self.daemon.lbrctl("list", self.program.elf).text)
        status = lbrctl("status", "--json", env={"LBRD_DIR": self.daemon.dir}).json()
        self.assertEqual((status["health"], status["ingest"]["batches_stored"]), ("ok", 3))
        self.assertRegex(lbrctl("status", "--dir", self.daemon.dir).text, r"batches_stored +3\n")

    def test_a_folder_with_a_long_path(self):
        folder = self.tmp / ("long" * 40)
        self.assertEqual(self.start_daemon(directory=folder).lbrctl("list", "--json").json(), [])

    def test_every_kind_of_output(self):
        self.push(self.program.exact)
        target, link, fifo = self.write("target", "old"), self.tmp / "link", self.tmp / "fifo"
        target.chmod(0o640)
        link.symlink_to("target")
        self.export(self.program.elf, "-o", link)
        self.assertEqual((link.is_symlink(), stat.S_IMODE(target.stat().st_mode)), (True, 0o640))
        self.assertSameLines(target.read_bytes(), self.answer)
        target.unlink()
        self.export(self.id, "-o", link)
        self.assertSameLines(target.read_bytes(), self.answer)

        self.assertEqual(self.export(self.id, "-o", "/dev/null").stdout, b"")
        self.assertSameLines(self.export(self.id, "-o", "/dev/stdout").stdout, self.answer)
        run("sh", "-c", '"$@" >>"$0"', target, LBRCTL, "--dir", self.daemon.dir, "export", "-o", "/dev/stdout")
        self.assertSameLines(target.read_bytes(), 2 * self.answer)
        self.assertIn("No space left", self.export(self.id, "-o", "/dev/full", status=1).stderr)
        self.assertIn("Is a directory", self.export(self.id, "-o", self.tmp, status=1).stderr)

        os.mkfifo(fifo)
        with subprocess.Popen(["cat", fifo], stdout=subprocess.PIPE) as reader:
            self.export(self.id, "-o", fifo)
            self.assertSameLines(reader.stdout.read(), self.answer)
        self.assertEqual(sorted(os.listdir(self.tmp)), ["fifo", "link", "target"])

    def test_a_failed_export_leaves_the_old_output(self):
        self.push(self.program.exact)
        out = self.write("out", "old")
        self.export(self.program.elf, "-l", "no=such", "-o", out, status=1)
        self.export(self.id, "-o", out, status=None,
                    preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)))
        self.assertEqual((out.read_text(), os.listdir(self.tmp)), ("old", ["out"]))


class WithoutDaemon(harness.TestCase):
    def test_a_reply_that_is_cut_short_is_an_error(self):
        head = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
        replies = [head + b"3\r\nabc\r\n", head + b"9\r\nabc", b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nabc", b""]
        with socket.socket(socket.AF_UNIX) as server:
            server.bind(str(self.tmp / "query.sock"))
            server.listen()

            def answer(reply):
                with server.accept()[0] as connection:
                    connection.recv(4096)
                    connection.sendall(reply)

            for reply in replies:
                thread = threading.Thread(target=answer, args=[reply])
                thread.start()
                result = lbrctl("--dir", self.tmp, "export", "abcd", "-o", self.tmp / "out", status=1)
                thread.join()
                self.assertIn("cut short", result.stderr)
                self.assertEqual(os.listdir(self.tmp), ["query.sock"])

    def test_wrong_usage(self):
        for args in ([], ["frob"], ["export", "--frob"], ["export", "a", "b"], ["export", "--since", "soon"],
                     ["export", "-o"], ["export", "--format=yaml", "--format=preagg"], ["export", "-oa", "-ob"],
                     ["export", "--format", "frob"], ["export", "-l", "novalue"], ["id"],
                     ["export", "--since", "1h", "--until", "2h"], ["status", "--json=1"], ["status", "--since=1h"]):
            self.assertIn("--help", lbrctl("--dir", self.tmp, *args, status=2).stderr)
        self.assertIn("no lbrd is listening", lbrctl("--dir", self.tmp, "status", status=1).stderr)

    def test_id(self):
        program = fixtures.machine()
        stripped = shutil.copy(program.elf, self.tmp)
        run("strip", stripped)
        lines = lbrctl("id", program.elf, stripped, program.bolted().elf).text.splitlines()
        self.assertEqual([line.split()[0] for line in lines[:2]], 2 * [program.build_id])
        self.assertRegex(lines[2], f"^{program.bolted().build_id}-[0-9a-f]{{16}} ")
        self.assertEqual(lbrctl("id", "--json", program.bolted().elf).json()[0]["original"], program.build_id)
        self.assertIn("exact.preagg", lbrctl("id", program.exact, status=1).stderr)

    def test_the_manual_covers_every_command_and_option(self):
        manual = (harness.SOURCE / "man/lbrctl.1").read_text()
        sections = dict(re.findall(r"^\.Ss (\S+)\n(.*?)(?=^\.S[sh] )", manual, re.M | re.S))
        shared = manual[:manual.index(".Sh COMMANDS")]
        commands = re.findall(r"^  (\w[\w-]*) ", lbrctl("--help").text, re.M)
        self.assertEqual(sorted(commands), sorted(name for name in sections if name.islower()))
        for command in commands:
            text = lbrctl(command, "--help").text
            self.assertIn(f"Example:\n  lbrctl {command}", text)
            for option in re.findall(r"^  (?:-\w, |    )--([\w-]+)", text, re.M):
                self.assertTrue(re.search(rf"Fl -{option}\s", shared + sections[command]), f"{command} --{option}")


if __name__ == "__main__":
    harness.main()
