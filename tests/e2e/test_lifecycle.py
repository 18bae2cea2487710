"""lbrd as a service: its command line, settings, sockets and signals."""
import os
import re
import signal
import socket
import stat

from lib import harness
from lib.harness import LBRD, SOURCE, batch, run
from lib.traffic import APP, converse, stored, words


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


class Settings(harness.TestCase):
    def check(self, text, status):
        return run(LBRD, "--check-config", "-c", self.write("lbrd.conf", text), status=status).stderr

    def test_the_manual_covers_every_option(self):
        options = re.findall(r"^  (?:-\w, |    )--([\w-]+)", run(LBRD, "--help").text, re.M)
        self.assertIn("config", options)
        self.assertEqual(options, re.findall(r"^\.It .*Fl -([\w-]+)", (SOURCE / "man/lbrd.8").read_text(), re.M))

    def test_the_manual_and_the_example_show_every_setting_with_its_default(self):
        def listed(path, heading, setting):
            parts = re.split(heading, (SOURCE / path).read_text(), flags=re.M)
            return {
                (section, *pair)
                for section, text in zip(parts[1::2], parts[2::2])
                for pair in re.findall(setting, text, re.M)
            }

        source = (SOURCE / "src/daemon/config.c").read_text()
        table = set(re.findall(r'\{ "(\w+)", "(\w+)", parse_[^}]*?\.fallback = "(.*?)"', source))
        self.assertEqual(len(table), source.count(".fallback = "))
        self.assertEqual(listed("man/lbrd.conf.5", r"^\.Ss \[(\w+)\]", r"^\.It Ic (\w+) No =(?: Cm )?(.*)"), table)
        self.assertEqual(listed("etc/lbrd.conf", r"^\[(\w+)\]", r"^#(\w+) = ?(.*)"), table)
        self.check(re.sub(r"^#(?=\w)", "", (SOURCE / "etc/lbrd.conf").read_text(), flags=re.M), 0)

    def test_files_as_people_save_them(self):
        keys = ", ".join(f"key{n}" for n in range(400))
        text = f"\ufeff; one\r\n[store]\r\ndrop_labels={keys}\r\n\r\n [ Ingest ]\r\n\tthreads = '1'\r\n"
        daemon = self.start_daemon(text + "\tmap_memory = 1 MiB\r\n  Max_Batch_Traces\t=  1  # few")
        replies = converse(daemon, batch(APP, "B 1 2 1 0\n"), batch(APP, "B 1 2 1 0\nB 1 3 1 0\n"))
        self.assertEqual(words(replies), ["OK", "ERROR"])

    def test_mistakes_are_named(self):
        for text, cause in [
            ("[ingest]\nthread = 1\n", "line 2: .*no setting 'thread'"),
            ("threads = 1\n", r"line 1: 'threads' is a setting of \[ingest\]"),
            ("[ingest]\n\nthreads = 65\n", "line 3: .*not from 0 to 64"),
            ("[ingest]\nmap_memory = 1.5G\n", "line 2: .*not a size"),
            ("[ingest]\nmap_memory = 99999999999999999999T\n", "line 2: .*not from"),
            ("[store]\nretention = -1\n", "line 2: .*not a time"),
            ("[store]\nretention = 3M\n", "line 2: .*not a time"),
            ("[store]\ndrop_labels = host, zone=eu\n", "line 2: .*not a list of label keys"),
            ("[store]\ndir = here\n", "line 2: .*absolute"),
            ("[store\nretention\nretention = x\n", "line 1: expected"),
            ("[store]\n#" + "x" * 20000 + "\n", "line 2: .*long"),
            ("# note\r[store]\rretention = 1d\r", "line 1: .*LF or CRLF"),
            ("[store]\n".encode("utf-16"), "line 1: .*UTF-8"),
        ]:
            self.assertRegex(self.check(text, 1), cause)
        self.assertIn("cannot open", run(LBRD, "--check-config", "-c", self.tmp / "none", status=1).stderr)
        for arguments in ["--colour"], ["surplus"], ["--dir", ""]:
            self.assertIn("Usage", run(LBRD, *arguments, status=2).stderr)

    def test_a_reload_applies_a_good_file_and_ignores_a_bad_one(self):
        daemon = self.start_daemon("")
        for text, metric, reply in [
            ("[ingest]\nmax_batch_traces = 1\nthreads = -1\n", "lbrd_reloads_failed_total", "OK"),
            ("[ingest]\nmax_batch_traces = 1\nthreads = 7\n", "lbrd_reloads_total", "ERROR"),
        ]:
            daemon.configure(text)
            daemon.signal(signal.SIGHUP)
            daemon.await_metric(metric, 1)
            self.assertEqual(words(converse(daemon, batch(APP, "B 1 2 1 0\nB 1 3 1 0\n"))), [reply])
        self.assertIn("threads changes only with a restart", daemon.log())


class Service(harness.TestCase):
    def test_sockets_and_files_are_the_owners_unless_a_group_is_named(self):
        daemon = self.start_daemon()
        self.assertEqual([path for path in daemon.dir.rglob("*") if mode(path) & 0o077], [])
        daemon.configure(f"[ingest]\ngroup = {os.getgid()}\n[query]\ngroup = no-such-group\n")
        daemon.restart()
        sockets = daemon.ingest_socket, daemon.query_socket, daemon.admin_socket
        self.assertEqual([mode(path) for path in sockets], [0o660, 0o600, 0o600])
        self.assertIn("no group 'no-such-group'", daemon.log())
        daemon.stop()
        self.assertFalse(any(path.exists() for path in sockets))

    def test_a_long_folder_with_stale_sockets(self):
        daemon = self.start_daemon(directory=self.tmp / ("long" * 50))
        daemon.kill()
        daemon.start()
        daemon.lbrctl("push", "--binary-id", APP, "-", input="B 1 2 3 0\n")
        self.assertEqual(daemon.lbrctl("export", APP, "--format", "preagg").text, "B 1 2 3 0\n")

    def test_a_missing_folder_is_made_with_its_parents(self):
        daemon = self.start_daemon(directory=self.tmp / "dir")
        daemon.kill()
        daemon.dir = self.tmp / "a/b/c"
        daemon.start()
        self.assertTrue((daemon.dir / "ingest.sock").is_socket())
        self.assertEqual((self.tmp / "a/b").stat().st_mode & 0o777, 0o711)

    def test_a_second_daemon_is_refused_and_disturbs_nothing(self):
        daemon = self.start_daemon()
        run(LBRD, env={"LBRD_DIR": daemon.dir}, status=1)
        config = self.write("lbrd.conf", f"[daemon]\nsocket_dir = {daemon.dir}\n[store]\ndir = {self.tmp}/other\n")
        self.assertIn("is listening", run(LBRD, "-c", config, status=1).stderr)
        self.assertEqual(words(converse(daemon, batch(APP, "B 1 2 3 0\n"))), ["OK"])

    def test_a_file_in_a_sockets_place_is_kept(self):
        self.write("query.sock", "mine")
        self.assertIn("in the way", run(LBRD, "--dir", self.tmp, status=1).stderr)
        self.assertEqual((self.tmp / "query.sock").read_text(), "mine")

    def test_a_passed_socket_is_served_and_the_watchdog_fed(self):
        path = self.tmp / "passed.sock"
        listener = self.enterContext(socket.socket(socket.AF_UNIX))
        listener.bind(str(path))
        listener.listen()
        with harness.Ingest(harness.connect(path)) as early:
            early.send(batch(APP, "B 1 2 3 0\n"))
            script = f'exec 3<&{listener.fileno()}; LISTEN_PID=$$ LISTEN_FDS=1 LISTEN_FDNAMES=ingest exec "$@"'
            daemon = self.start_daemon(
                wrapper=["bash", "-c", script, "-"], pass_fds=[listener.fileno()], env={"WATCHDOG_USEC": 100000}
            )
            self.assertRegex(early.reply(), "^OK")
        for _ in range(3):
            daemon.await_notification("WATCHDOG=1")
        self.assertEqual(stored(daemon), {"B 1 2 3 0"})
        self.assertFalse(daemon.ingest_socket.exists())
        daemon.signal(signal.SIGTERM)
        daemon.await_notification("STOPPING=1")
        daemon.wait()
        self.assertTrue(path.exists())

    def test_a_senders_text_cannot_forge_log_lines(self):
        daemon = self.start_daemon()
        converse(daemon, b"<0>\x1b[2J\x08\x9b\n")
        self.assertRegex(daemon.log(), r"\A([-\dT:]+Z \w+: [ -~]+\n){2}\Z")


if __name__ == "__main__":
    harness.main()
