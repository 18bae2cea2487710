"""The tests that every kind of store must pass."""
import contextlib
import signal
import sqlite3
import threading
import time

from lib import fixtures, harness
from lib.harness import batch, wait_until
from lib.traffic import APP, LIB, converse, push, records, total

DAY = 86400


def figure(daemon, name):
    return daemon.get("/v1/status").json()["store"][name]


def write_format_1(folder):
    (folder / "binaries").mkdir(parents=True)
    (folder / "binaries/bb22.3da01070e2e3ed2c").write_text("a file\n")
    with contextlib.closing(sqlite3.connect(folder / "lbrd.db")) as db:
        db.executescript((harness.SOURCE / "tests/e2e/lib/store-format-1.sql").read_text())
    return folder


def assert_is_format_1_fixture(test, daemon):
    """Checks all that store-format-1.sql holds, and adds nothing to it."""
    daemon.lbrctl("check")
    test.assertEqual(figure(daemon, "file_bytes"), 7)
    test.assertEqual(daemon.get("/v1/binaries/libb.so.1").json()["series"][0]["event"], "cycles")
    push(daemon, [batch(APP, records(2), "id=token", "time=1767225600")])
    test.assertEqual(daemon.lbrctl("export", APP, "--format", "preagg", "-l", "zone=a").text,
                     "B 401000 401020 28 8\nT 401010 7f0000001000 7f0000001010 20000000000\n"
                     "R 401030 401040 401048 4\n")
    test.assertEqual(daemon.get(f"/v1/binaries/{APP}").json()["count"], 20000000034)


class AnyStore:
    """Tests for a class that has start_store(settings), which adds lines to [store],
    and sql(daemon, query), which gives the first row as a list of texts."""

    def test_old_windows_roll_up_and_lose_labels(self):
        daemon = self.start_store("drop_labels = rack\n")
        day = int(time.time()) // DAY * DAY - 10 * DAY
        push(daemon, [batch(APP, records(5), f"time={day + i * 300}", f"label.rack={i % 3}", "label.zone=a")
                      for i in range(288)])
        wait_until(lambda: (figure(daemon, "series"), figure(daemon, "runs")) == (1, 1), "the roll-up")
        self.assertEqual(total(daemon, query=f"label.zone=a&since={day + 600}&until={day + 900}"), 288 * 5)
        self.assertEqual(total(daemon, query="label.rack=1"), 0)

    def test_forget_by_label_time_and_binary(self):
        daemon, program, now = self.start_store(), fixtures.machine(), int(time.time())
        daemon.lbrctl("push", "--binary", program.elf, program.sampled)
        push(daemon, [batch(APP, records(1), "label.zone=a"), batch(APP, records(2), f"time={now - 3 * DAY}"),
                      batch(APP, records(4), "id=kept"), batch(LIB, records(8), "label.zone=a")])
        daemon.lbrctl("forget", status=2)
        self.assertEqual(daemon.admin("/v1/forget").status, 400)
        self.assertEqual(daemon.get(f"/v1/binaries/{APP}/forget", method="POST").status, 403)
        daemon.lbrctl("forget", "cc33", status=1)
        self.assertIn("would mean minutes", daemon.lbrctl("forget", "--until", "3m", status=2).stderr)
        self.assertIn("no traces", daemon.lbrctl("forget", APP, "--since", now - 1, "--until", now).stderr)

        self.assertEqual(daemon.lbrctl("forget", APP, "-l", "zone=a", "--json").json()["count"], 1)
        self.assertEqual(daemon.lbrctl("forget", "--until", "2d", "--json").json()["count"], 2)
        self.assertEqual((total(daemon), total(daemon, LIB)), (4, 8))
        daemon.lbrctl("export", program.elf.name)
        self.assertEqual(daemon.lbrctl("forget", program.elf, "--json").json()["files"], 1)
        daemon.lbrctl("export", program.elf.name, status=1)
        self.assertEqual(figure(daemon, "file_bytes"), 0)

        daemon.lbrctl("forget", APP)
        push(daemon, [batch(APP, records(4), "id=kept")])
        self.assertEqual(total(daemon), 0, "a late retry must not bring back what was forgotten")

    def test_a_backup_under_load_restores_traces_tokens_and_binaries(self):
        daemon, program, done = self.start_store(), fixtures.machine(), threading.Event()
        daemon.lbrctl("push", "--binary", program.elf, program.exact)
        sent = [batch(APP, records(100), "id=0")]
        push(daemon, sent)

        def keep_pushing():
            while not done.is_set():
                sent.append(batch(APP, records(100), f"id={len(sent)}"))
                push(daemon, sent[-1:])

        sender = threading.Thread(target=keep_pushing)
        sender.start()
        try:
            daemon.lbrctl("backup", self.tmp / "backup.tar")
        finally:
            done.set()
            sender.join()
        self.assertEqual(daemon.get("/v1/backup").status, 403)
        self.assertEqual(list((daemon.dir / "incoming").iterdir()), [])

        (self.tmp / "restored").mkdir()
        harness.run("tar", "-xf", self.tmp / "backup.tar", "-C", self.tmp / "restored")
        restored = self.start_daemon(directory=self.tmp / "restored")
        restored.lbrctl("check")
        self.assertSameLines(restored.lbrctl("export", program.elf.name).stdout, program.answer(program.exact))
        self.assertGreaterEqual(total(restored), 100)
        push(restored, sent)
        self.assertEqual(total(restored), 100 * len(sent))

    def test_what_is_forgotten_under_load_and_what_stays_add_up(self):
        daemon, done, replies = self.start_store(), threading.Event(), []

        def keep_pushing():
            with daemon.ingest() as ingest:
                while not done.is_set():
                    replies.append(ingest.ask(batch(APP, records(3), "label.zone=a")))

        sender = threading.Thread(target=keep_pushing)
        sender.start()
        try:
            answers = [daemon.admin("/v1/forget?label.zone=a") for _ in range(25)]
        finally:
            done.set()
            sender.join()
        self.assertEqual([answer.text for answer in answers if answer.status != 200], [])
        self.assertEqual([reply for reply in replies if not reply.startswith("OK")], [])
        self.assertEqual(sum(answer.json()["count"] for answer in answers) + total(daemon), 3 * len(replies))

    def test_label_sets_are_limited(self):
        with self.start_store("max_label_sets = 2\n").ingest() as ingest:
            replies = [ingest.ask(batch(APP, records(1), f"label.host={host}")) for host in "abca"]
        self.assertEqual([reply.split()[0] for reply in replies], ["OK", "OK", "RETRY", "OK"])
        self.assertIn("max_label_sets", replies[2])

    def test_a_limit_or_a_fast_clock_holds_up_only_its_own_batch(self):
        daemon, spool = self.start_store("max_binaries = 1\n"), ["--spool", self.tmp / "spool"]
        push(daemon, [batch(LIB, records(1))])
        both = f"T {APP}:10 20 30 2\nT {LIB}:10 20 30 4\n"
        self.assertRegex(daemon.lbrctl("push", "-", input=both, status=1).stderr, "lbrctl forget.*max_binaries.* --id ")
        self.assertIn("1 batch waits", daemon.lbrctl("push", "-", *spool, input=both).stderr)
        daemon.lbrctl("push", "-", *spool, "--binary-id", LIB, "--time", int(time.time()) + 2 * DAY, input=records(8))
        daemon.lbrctl("push", "-", *spool, "--binary-id", LIB, input=records(16))
        self.assertEqual((total(daemon), total(daemon, LIB), len(list(spool[1].iterdir()))), (0, 25, 2))
        for request in (batch(APP, records(1)), f"T {APP}:10 20 30 1\n"):
            self.assertRegex(converse(daemon, request)[0], "^RETRY later: .*max_binaries")
        self.assertRegex(daemon.get("/healthz").text, "^warning: .*max_binaries")

        daemon.configure(daemon.config_path.read_text() + "max_binaries = 2\n[ingest]\nmax_future = 3d\n")
        daemon.signal(signal.SIGHUP)
        daemon.await_metric("lbrd_reloads_total", 1)
        daemon.lbrctl("push", *spool)
        self.assertEqual((total(daemon), total(daemon, LIB), list(spool[1].iterdir())), (2, 33, []))

    def test_losses_and_refusals_are_kept_over_a_restart(self):
        daemon, report = self.start_store(), "BEGIN id=a name=my%20app kept=90 lost.file-missing=10\nEND\n"
        replies = converse(daemon, report, report, batch(APP, "bad\n", "label.zone=a"), batch(LIB, records(1)),
                           batch(APP, "", "lost.Upper=1"), "BEGIN lost.a=1\nB 1 2 3 0\nEND\n")
        self.assertEqual([reply.split()[0] for reply in replies], "OK OK ERROR OK ERROR ERROR".split())
        daemon.restart()
        self.assertEqual(self.sql(daemon, "SELECT sum(samples) FROM losses WHERE name = 'my app'"), ["100"])
        self.assertEqual(self.sql(daemon, "SELECT binary_id FROM events WHERE labels = 'zone=a' AND outcome = 4"),
                         [APP])
        self.assertEqual(self.sql(daemon, "SELECT binary_id FROM events WHERE outcome = 0"), [LIB])

    def test_rates_stay_apart_through_compaction(self):
        daemon, then = self.start_store(), int(time.time()) - 10 * DAY
        for fields in (["cpu=1000000"], ["cpu=1000000", "weight=2"], ["cpu=100000000"], []):
            push(daemon, [batch(APP, records(10), f"time={then}", *fields)])
        wait_until(lambda: figure(daemon, "runs") == 3, "compaction")
        self.assertEqual(self.sql(daemon, "SELECT sum(cpu_ns), sum(cpu_counts), sum(total) FROM runs"),
                         ["103000000", "40", "50"])
        self.assertEqual([series["batches"] for series in daemon.get(f"/v1/binaries/{APP}").json()["series"]], [4])

    def test_check_config_says_what_would_be_deleted(self):
        daemon, now = self.start_store(), int(time.time())
        push(daemon, [batch(APP, records(1), f"time={now - days * DAY}") for days in (0, 10, 20)])

        def check(setting, **options):
            config = self.write("conf", daemon.config_path.read_text() + setting + "\n")
            return harness.run(harness.LBRD, "--dir", daemon.dir, "-c", config, "--check-config", **options)

        self.assertIn(": 2 batches and 0 files", check("retention = 1w").text)
        self.assertIn("nothing", check("max_size = 1G").text)
        for setting in ("retention = 365", "retention = 12 m", "token_lifetime = 7", "max_size = 500", "max_size = 5K"):
            self.assertIn("would mean", check(setting, status=1).stderr)
        self.assertEqual(total(daemon), 3)

    def test_a_time_bound_of_zero_spares_the_file(self):
        daemon, program = self.start_store(), fixtures.machine()
        daemon.lbrctl("push", "--binary", program.elf, program.exact)
        daemon.lbrctl("forget", program.elf, "--until", "0", status=2)
        deleted = daemon.admin(f"/v1/binaries/{program.build_id}/forget?since=1970-01-01").json()
        self.assertEqual((deleted["batches"], deleted["files"]), (1, 0))

    def test_a_list_of_several_pages_is_whole(self):
        daemon, ids = self.start_store(), [f"ab{number:06x}" for number in range(4200)]
        push(daemon, [batch(id, records(1), f"label.odd={number % 2}") for number, id in enumerate(ids)])
        self.assertEqual([binary["id"] for binary in daemon.get("/v1/binaries").json()], ids)
        self.assertEqual([binary["id"] for binary in daemon.get("/v1/binaries?label.odd=1").json()], ids[1::2])
        self.assertEqual(daemon.get("/v1/binaries?label.odd=2").json(), [])
        self.assertEqual([line.split()[0] for line in daemon.lbrctl("list").text.splitlines()], ["ID", *ids])
        self.assertEqual([binary["id"] for binary in daemon.lbrctl("list", "--json", "-l", "odd=0").json()], ids[::2])
        self.assertEqual(daemon.lbrctl("list", "-l", "odd=2").text.count("\n"), 1)
        push(daemon, [batch(ids[4150], records(1), f"time={int(time.time()) + 60}")])
        self.assertIn(ids[4150], daemon.get("/binaries").text)
