"""Roll-up, forget, retention, backup and damage, on SQLite. test_postgres.py repeats what is shared."""
import contextlib
import itertools
import shutil
import signal
import sqlite3
import time

from lib import fixtures, harness
from lib.any_store import DAY, AnyStore, assert_is_format_1_fixture, figure, write_format_1
from lib.harness import batch, wait_until
from lib.traffic import APP, push, records, total


def database(daemon):
    return contextlib.closing(sqlite3.connect(daemon.dir / "lbrd.db", isolation_level=None))


class SQLite(AnyStore, harness.TestCase):
    def start_store(self, settings=""):
        return self.start_daemon(f"[store]\n{settings}")

    def sql(self, daemon, query):
        with database(daemon) as db:
            return [str(value) for value in db.execute(query).fetchone()]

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

    def test_a_kill_at_any_write_of_the_upgrade_loses_nothing(self):
        for nth in itertools.count(1):
            folder = write_format_1(self.tmp / str(nth))
            strace = ["strace", "-o", "/dev/null", "-e", f"inject=pwrite64:signal=KILL:when={nth}"]
            # This fails for want of a database, but only after it has upgraded the store.
            config = self.write("conf", f"[store]\npostgres = host={self.tmp}\n")
            ended = harness.run(*strace, harness.LBRD, "--dir", folder, "-c", config, "--migrate", status=None,
                                env={"ASAN_OPTIONS": "detect_leaks=0"})
            with harness.Daemon("[store]\ntoken_lifetime = 0\n", directory=folder) as daemon:
                assert_is_format_1_fixture(self, daemon)
            if "upgraded" in ended.stderr:
                break
        self.assertGreater(nth, 10)

    def test_a_store_of_format_1_opens_whole(self):
        old = self.start_daemon("[store]\ntoken_lifetime = 0\n", directory=write_format_1(self.tmp / "old"))
        assert_is_format_1_fixture(self, old)

        with database(old) as migrated, database(self.start_store()) as fresh:
            for query in ("SELECT sql FROM sqlite_schema ORDER BY name", "PRAGMA user_version"):
                self.assertEqual(migrated.execute(query).fetchall(), fresh.execute(query).fetchall())


if __name__ == "__main__":
    harness.main()
