"""Roll-up, forget, retention, backup and damage, on SQLite. postgres.py repeats what is shared."""
import contextlib
import shutil
import signal
import sqlite3
import threading
import time

import fixtures
import harness
from harness import batch, wait_until

APP, LIB = "aa11", "bb22"
HOUR, DAY = 3600, 86400


def records(count, first=0x401000):
    return "".join(f"T {at:x} {at + 32:x} {at + 40:x} 1\n" for at in range(first, first + 16 * count, 16))


def push(daemon, batches):
    with daemon.ingest() as ingest:
        for start in range(0, len(batches), 64):
            ingest.send(b"".join(batches[start:start + 64]))
            replies = [ingest.reply() for _ in batches[start:start + 64]]
            assert all(reply.startswith("OK") for reply in replies), replies


def total(daemon, binary=APP, query=""):
    """The sum of the counts in an export."""
    response = daemon.get(f"/v1/binaries/{binary}/profile?format=preagg&{query}")
    assert response.status in (200, 404), response.text
    return sum(int(line.split()[-1]) for line in response.text.splitlines()) if response.status == 200 else 0


def figure(daemon, name):
    return daemon.get("/v1/status").json()["store"][name]


def database(daemon):
    return contextlib.closing(sqlite3.connect(daemon.dir / "lbrd.db", isolation_level=None))


class AnyStore:
    """Tests for a class that has start_store(settings), which adds lines to [store]."""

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
        self.assertEqual([reply.split()[0] for reply in replies], ["OK", "OK", "ERROR", "OK"])
        self.assertIn("max_label_sets", replies[2])


class SQLite(AnyStore, harness.TestCase):
    def start_store(self, settings=""):
        return self.start_daemon(f"[store]\n{settings}")

    def test_shorter_retention_shrinks_the_file(self):
        daemon, now = self.start_store(), int(time.time())
        push(daemon, [batch(APP, records(20000), f"time={now - days * DAY}") for days in range(20)])
        daemon.restart()
        before = (daemon.dir / "lbrd.db").stat().st_size
        daemon.configure("[store]\nretention = 36h\n")
        daemon.signal(signal.SIGHUP)
        wait_until(lambda: (daemon.dir / "lbrd.db").stat().st_size < before / 4, "the file to shrink")
        self.assertEqual(total(daemon), 2 * 20000)

    def test_a_window_takes_under_eight_bytes_a_trace(self):
        daemon, program = self.start_store(), fixtures.machine()
        daemon.lbrctl("push", "--binary-id", APP, program.exact)
        self.assertLess(figure(daemon, "run_bytes"), 8 * len(program.exact.read_text().splitlines()))

    def test_a_flipped_bit_is_reported_and_can_be_forgotten(self):
        daemon = self.start_store()
        push(daemon, [batch(APP, records(100), "label.zone=a"), batch(APP, records(7))])
        daemon.stop()
        with database(daemon) as db:
            [run], = db.execute("SELECT data FROM runs WHERE traces = 100")
        contents = bytearray((daemon.dir / "lbrd.db").read_bytes())
        contents[contents.index(run) + len(run) // 2] ^= 1
        (daemon.dir / "lbrd.db").write_bytes(contents)
        daemon.start()
        export = daemon.lbrctl("export", APP, "--format", "preagg", status=1)
        self.assertEqual(export.stdout, b"")
        self.assertRegex(export.stderr, "zone=a.*damaged")
        self.assertRegex(daemon.lbrctl("check", status=1).text, f"{APP}.*zone=a.*damaged")
        self.assertRegex(daemon.lbrctl("backup", self.tmp / "bad.tar", status=1).stderr, "zone=a.*damaged")
        self.assertFalse((self.tmp / "bad.tar").exists())
        daemon.lbrctl("forget", APP, "-l", "zone=a")
        daemon.lbrctl("check")
        self.assertEqual(total(daemon), 7)

    def test_a_damaged_index_is_reported_and_can_be_rebuilt(self):
        daemon = self.start_store()
        push(daemon, [batch(APP, records(100))])
        daemon.stop()
        with database(daemon) as db:
            [page], = db.execute("SELECT rootpage FROM sqlite_schema WHERE name = 'runs_by_series'")
            [since], = db.execute("SELECT since FROM runs")
        contents = bytearray((daemon.dir / "lbrd.db").read_bytes())
        contents[contents.index(since.to_bytes(4, "big"), (page - 1) * 4096) + 1] ^= 1
        (daemon.dir / "lbrd.db").write_bytes(contents)
        daemon.start()
        self.assertIn("damaged", daemon.lbrctl("export", APP, "--format", "preagg", status=1).stderr)
        self.assertIn("index", daemon.lbrctl("check", status=1).text)
        daemon.stop()
        with database(daemon) as db:
            db.execute("REINDEX")
        daemon.start()
        self.assertEqual(total(daemon), 100)

    def test_a_damaged_binary_is_reported_and_can_be_replaced(self):
        daemon, program = self.start_store(), fixtures.machine()
        daemon.lbrctl("push", "--binary", program.elf, program.exact)
        [stored] = (daemon.dir / "binaries").iterdir()
        contents = bytearray(stored.read_bytes())
        contents[len(contents) // 2] ^= 1
        stored.write_bytes(contents)
        export = daemon.lbrctl("export", program.elf, status=1)
        self.assertEqual(export.stdout, b"")
        self.assertIn(f"{stored.name} is damaged", export.stderr)
        stored.unlink()
        daemon.restart()
        wait_until(lambda: figure(daemon, "file_bytes") == 0, "the loss to be noticed")
        daemon.lbrctl("add", program.elf)
        self.assertSameLines(daemon.lbrctl("export", program.elf.name).stdout, program.answer(program.exact))

    def test_forget_ends_in_a_database_that_cannot_shrink(self):
        daemon = self.start_store()
        push(daemon, [batch(APP, records(20000))])
        daemon.stop()
        with database(daemon) as db:
            db.executescript("PRAGMA auto_vacuum = NONE; VACUUM")
        daemon.start()
        self.assertEqual(daemon.lbrctl("forget", APP, "--json").json()["count"], 20000)

    def test_a_newer_store_that_crashed_keeps_its_log(self):
        daemon, crashed = self.start_store(), self.tmp / "crashed"
        daemon.stop()
        with database(daemon) as db:
            db.execute("PRAGMA user_version = 1000")
            shutil.copytree(daemon.dir, crashed, ignore=shutil.ignore_patterns("*.sock"))
        files = [crashed / "lbrd.db", crashed / "lbrd.db-wal"]
        before = [path.read_bytes() for path in files]
        self.assertIn("newer", harness.run(harness.LBRD, "--dir", crashed, status=1).stderr)
        self.assertEqual([path.read_bytes() for path in files], before)

    def test_check_config_finds_an_unusable_postgres_setting(self):
        config = self.write("conf", "[store]\npostgres = host='open\n")
        self.assertIn("PostgreSQL", harness.run(harness.LBRD, "-c", config, "--check-config", status=1).stderr)

    def test_a_store_that_is_in_use_or_newer_is_refused_untouched(self):
        daemon = self.start_store()
        self.assertIn("another lbrd", harness.run(harness.LBRD, "--dir", daemon.dir, status=1).stderr)
        push(daemon, [batch(APP, records(1))])
        daemon.stop()
        with database(daemon) as db:
            db.execute("PRAGMA user_version = 1000")
        before = {path: path.read_bytes() for path in daemon.dir.iterdir() if path.is_file()}
        self.assertIn("newer", harness.run(harness.LBRD, "--dir", daemon.dir, status=1).stderr)
        self.assertEqual({path: path.read_bytes() for path in daemon.dir.iterdir() if path.is_file()}, before)

    def test_a_store_of_format_1_opens_whole(self):
        (self.tmp / "binaries").mkdir()
        self.write("binaries/bb22.3da01070e2e3ed2c", "a file\n")
        with contextlib.closing(sqlite3.connect(self.tmp / "lbrd.db")) as db:
            db.executescript((harness.SOURCE / "tests/e2e/store-format-1.sql").read_text())
        old = self.start_daemon("[store]\ntoken_lifetime = 0\n", directory=self.tmp)
        old.lbrctl("check")
        self.assertEqual(figure(old, "file_bytes"), 7)
        self.assertEqual(old.get("/v1/binaries/libb.so.1").json()["series"][0]["event"], "cycles")
        push(old, [batch(APP, records(2), "id=token", "time=1767225600")])
        self.assertEqual(old.lbrctl("export", APP, "--format", "preagg", "-l", "zone=a").text,
                         "B 401000 401020 28 8\nT 401010 7f0000001000 7f0000001010 20000000000\n"
                         "R 401030 401040 401048 4\n")
        self.assertEqual(old.get(f"/v1/binaries/{APP}").json()["count"], 20000000034)

        with database(old) as migrated, database(self.start_store()) as fresh:
            for query in ("SELECT sql FROM sqlite_schema ORDER BY name", "PRAGMA user_version"):
                self.assertEqual(migrated.execute(query).fetchall(), fresh.execute(query).fetchall())


if __name__ == "__main__":
    harness.main()
