"""The store in PostgreSQL: the tests that SQLite passes, several daemons at once, and the move."""
import contextlib
import os
import random
import signal
import subprocess
import threading
import time
import unittest
from concurrent.futures import ThreadPoolExecutor

from lib import cluster, fixtures, harness
from lib.any_store import DAY, AnyStore, assert_is_format_1_fixture, figure, write_format_1
from lib.harness import batch, wait_until
from lib.relay import Relay
from lib.traffic import APP, LIB, converse, push, records, total

# The number of times that the fleet loses a daemon; at every third it loses the database too.
FAULTS = int(os.environ.get("LBRD_FLEET_FAULTS", 3))
SENDERS = 50

server = None


def setUpModule():
    global server
    server = unittest.enterModuleContext(cluster.Cluster())


def offer(daemon, data):
    """The reply's first word; "" if there was none."""
    try:
        with daemon.ingest() as ingest:
            return ingest.ask(data).partition(" ")[0]
    except OSError:
        return ""


class PostgreSQL(AnyStore, harness.TestCase):
    def setUp(self):
        self.conninfo = server.create_database()

    def start_store(self, settings=""):
        return self.start_daemon(f"[store]\npostgres = {self.conninfo}\n{settings}")

    def sql(self, daemon, query):
        return server.sql(self.conninfo, query).split("|")

    def start_relayed(self, settings=""):
        relay = self.enterContext(Relay(self.tmp / ".s.PGSQL.5432", server.home / ".s.PGSQL.5432"))
        return self.start_daemon(f"[store]\npostgres = {self.conninfo} host={self.tmp}\n{settings}"), relay

    def migrate(self, folder, **options):
        config = self.write("conf", f"[store]\npostgres = {self.conninfo}\n")
        return harness.run(harness.LBRD, "--dir", folder, "-c", config, "--migrate", **options)

    def test_the_interface(self):
        for program in ("store", "store_copy"):
            harness.run(harness.BUILD / "tests/unit" / program, env={"LBRD_TEST_POSTGRES": self.conninfo})

    def test_a_store_of_format_1_opens_whole_after_a_kill_in_its_upgrade(self):
        server.sql(self.conninfo, (harness.SOURCE / "tests/e2e/lib/postgres-format-1.sql").read_text())
        server.sql(self.conninfo, "CREATE FUNCTION stall() RETURNS event_trigger LANGUAGE plpgsql AS"
                   " 'BEGIN PERFORM pg_sleep(100); END'; CREATE EVENT TRIGGER stall ON ddl_command_end"
                   " WHEN TAG IN ('CREATE INDEX') EXECUTE FUNCTION stall()")
        stalled = "FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
        config = self.write("conf", f"[store]\npostgres = {self.conninfo}\n")
        with subprocess.Popen([harness.LBRD, "--dir", self.tmp, "-c", config], env=harness.environment()) as first:
            wait_until(lambda: server.sql(self.conninfo, f"SELECT pid {stalled}"))
            first.kill()
        server.sql(self.conninfo, f"SELECT pg_terminate_backend(pid) {stalled}; DROP EVENT TRIGGER stall")
        self.assertEqual(server.sql(self.conninfo, "SELECT version FROM lbrd"), "1")
        daemon = self.start_store("token_lifetime = 0\n")
        assert_is_format_1_fixture(self, daemon)
        # This is how a daemon of the first release that is still connected would add a segment.
        columns = "series, tier, tag, since, until, first_time, last_time, batches, total, traces, bytes, seal, data"
        with self.assertRaisesRegex(AssertionError, 'null value in column "epoch"'):
            server.sql(self.conninfo, f"INSERT INTO runs ({columns}) SELECT {columns} FROM runs")
        self.migrate(write_format_1(self.tmp / "source"))
        assert_is_format_1_fixture(self, daemon)

    def test_a_backup_restores_what_was_forgotten_and_nothing_else(self):
        daemon = self.start_store()
        push(daemon, [batch(APP, records(1)), batch(LIB, records(2))])
        daemon.lbrctl("backup", self.tmp / "backup.tar")
        harness.run("tar", "-xf", self.tmp / "backup.tar", "-C", self.tmp)
        push(daemon, [batch(APP, records(4))])
        daemon.lbrctl("forget", LIB)
        for _ in range(2):
            self.migrate(self.tmp)
            self.assertEqual((total(daemon), total(daemon, LIB)), (5, 2))

    def test_round_trips_do_not_follow_series_or_batches(self):
        daemon, relay = self.start_relayed()
        requests = [batch(APP, records(1), "id=a", f"label.zone={zone}") for zone in range(500)]
        self.assertEqual(len(converse(daemon, *requests)), 500)
        self.assertEqual(total(daemon), 500)
        for path in ("/", "/v1/binaries", f"/v1/binaries/{APP}"):
            self.assertEqual(daemon.get(path).status, 200)
        daemon.lbrctl("check")
        daemon.lbrctl("backup", self.tmp / "backup.tar")
        daemon.lbrctl("forget", APP)
        self.assertLess(relay.syncs, 400)

    def test_round_trips_do_not_follow_the_series_to_compact_or_the_builds(self):
        daemon, relay = self.start_relayed()
        ids, now = [f"ab{number:05x}0" for number in range(300)], int(time.time())
        for _ in range(2):
            converse(daemon, *(batch(id, records(1), "program=search", f"time={now - now % 300 - (id != ids[7])}")
                               for id in ids))
        wait_until(lambda: self.sql(daemon, "SELECT count(*) FROM runs") == ["300"], "compaction")
        self.assertIn("several binaries", daemon.get("/v1/binaries/search/profile").text)
        self.assertIn(ids[7], daemon.get("/v1/binaries/search/top").text)
        self.assertLess(relay.syncs, 600)

    def test_senders_that_ask_for_binaries_share_round_trips(self):
        (daemon, relay), program = self.start_relayed(), fixtures.machine()
        daemon.lbrctl("add", program.elf)
        questions = [(program.build_id, "OK yes"), (APP, "OK no"), ("not-an-id", "ERROR")] * 40
        with contextlib.ExitStack() as stack:
            senders = [stack.enter_context(daemon.ingest()) for _ in questions]
            relay.is_open.clear()
            for sender, (binary, _) in zip(senders, questions):
                sender.send(f"HAVE {binary}\n")
            self.assertEqual(offer(daemon, "END\n"), "ERROR")
            before = relay.syncs
            relay.is_open.set()
            for sender, (_, reply) in zip(senders, questions):
                self.assertRegex(sender.reply(), f"^{reply}")
        self.assertLess(relay.syncs - before, 30)

    def test_a_silent_database_holds_up_neither_a_loop_nor_a_stop(self):
        daemon, relay = self.start_relayed("[ingest]\nthreads = 1\n")
        push(daemon, [batch(APP, records(1), "id=a")])
        self.assertEqual(total(daemon), 1)
        relay.is_silent = True
        with daemon.ingest() as waiting, ThreadPoolExecutor() as pool:
            pool.submit(daemon.lbrctl, "check", status=1)
            waiting.send(batch(APP, records(1), "id=b"))
            wait_until(lambda: relay.swallowed >= 2)
            self.assertEqual(offer(daemon, "END\n"), "ERROR")
            self.assertEqual(daemon.metric("lbrd_batches_deferred_total"), 0)
            daemon.stop()

    def test_connections_are_few_and_outlast_a_damaged_read(self):
        daemon, relay = self.start_relayed()
        push(daemon, [batch(APP, records(1))])
        server.sql(self.conninfo, "UPDATE runs SET total = 2")
        with ThreadPoolExecutor(40) as pool:
            answers = list(pool.map(daemon.get, [f"/v1/binaries/{APP}"] * 200))
        self.assertTrue(all("damaged" in answer.text for answer in answers))
        self.assertLessEqual(relay.connections, 16)

    def test_of_two_hosts_the_one_that_takes_writes_is_used(self):
        with cluster.Cluster() as other:
            other.sql(other.create_database(), "ALTER ROLE lbrd SET default_transaction_read_only = on")
            self.conninfo = server.conninfo("postgres") + f" host={other.home}"
            alone = self.start_store()
            self.assertEqual(offer(alone, batch(APP, records(1))), "RETRY")
            alone.stop()
            self.conninfo += f",{server.home}"
            daemon = self.start_store()
            push(daemon, [batch(APP, records(1))])
            self.assertEqual(figure(daemon, "runs"), 1)

    def test_senders_retry_while_the_database_is_away_and_its_crash_loses_nothing(self):
        daemon = self.start_store()
        push(daemon, [batch(APP, records(1), "id=before")])
        server.stop("immediate")
        try:
            late = self.start_store()
            for each in (daemon, late):
                self.assertEqual(offer(each, batch(APP, records(2), "id=during")), "RETRY")
                self.assertEqual(offer(each, batch(APP, records(2))), "RETRY")
                self.assertEqual(each.get("/v1/binaries").status, 503)
                self.assertNotIn(cluster.PASSWORD, each.lbrctl("status").text + each.log())
        finally:
            server.start()
        for each in (daemon, late):
            wait_until(lambda: offer(each, batch(APP, records(2), "id=during")) == "OK")
        self.assertEqual(total(late), 3)

    def test_a_daemon_exports_nothing_stale_after_another_has_changed_the_store(self):
        writer, reader = self.start_store(), self.start_store()
        first = fixtures.machine()
        second = fixtures.machine("gcc", "-O1", f"-Wl,--build-id=0x{first.build_id}")
        for program in (first, second, first):
            writer.lbrctl("push", "--binary", program.elf, program.exact)
            for _ in range(2):
                self.assertSameLines(reader.lbrctl("export", first.build_id).stdout, program.answer(program.exact))
            writer.lbrctl("forget", first.build_id)
            self.assertIn("no traces", reader.lbrctl("export", first.build_id, status=1).stderr)

    def test_no_message_shows_the_password(self):
        secret, host = cluster.PASSWORD, str(server.home).replace("/", "%2F")
        for conninfo in (
            self.conninfo.replace("user=lbrd", "user=stranger"),
            self.conninfo.replace("password=", "password=two "),
            self.conninfo.replace("password=", "password='"),
            f"postgresql://lbrd:{secret}%zz@{host}/x",
            f"postgresql://lbrd:x@{secret}@{host}/x",
            f"postgresql://lbrd:{secret}/x@{host}/x",
        ):
            config = self.write("conf", f"[store]\npostgres = {conninfo}\n")
            refusal = harness.run(harness.LBRD, "--dir", self.tmp, "-c", config, status=1).stderr
            self.assertIn("PostgreSQL", refusal)
            self.assertNotIn(secret, refusal)

        daemon = self.start_store()
        daemon.configure(f"[store]\npostgres = {self.conninfo} sslmode=disable\n")
        daemon.signal(signal.SIGHUP)
        daemon.await_metric("lbrd_reloads_total", 1)
        pages = [daemon.get(path).text for path in ("/", "/v1/status", "/metrics", "/healthz")]
        self.assertNotIn(secret, "".join(pages) + daemon.log())

    def test_a_fleet_counts_each_batch_once(self):
        program, now = fixtures.machine(), int(time.time())
        lines = program.exact.read_text().splitlines(True)
        binary = harness.lbrctl("id", program.elf).text.split()[0]
        daemons = [self.start_store("drop_labels = rack\n") for _ in range(3)]
        daemons[0].lbrctl("add", program.elf)
        done, sent = threading.Event(), []

        def deliver(data, chance):
            while (reply := offer(chance.choice(daemons), data)) != "OK":
                self.assertIn(reply, ("", "RETRY"))
                time.sleep(0.02)

        def send(sender):
            chance = random.Random(sender)
            while not done.is_set():
                data = batch(binary, "".join(chance.sample(lines, 20)), f"id={sender}-{chance.random()}",
                             f"time={now - chance.choice((0, 2, 9)) * DAY - chance.randrange(7200)}",
                             f"label.rack={sender % 3}")
                sent.append(data)
                twin = pool.submit(deliver, data, random.Random(chance.random()))
                deliver(data, chance)
                twin.result()

        with ThreadPoolExecutor(2 * SENDERS) as pool:
            senders = [pool.submit(send, sender) for sender in range(SENDERS)]
            try:
                for fault in range(FAULTS):
                    goal = len(sent) + 2 * SENDERS
                    wait_until(lambda: len(sent) >= goal or any(sender.done() for sender in senders))
                    daemons[fault % 3].kill()
                    if fault % 3 == 1:
                        server.stop("immediate")
                        server.start()
                    daemons[fault % 3].start()
            finally:
                done.set()
            for sender in senders:
                sender.result()

        alone = self.start_daemon()
        push(alone, sent)
        want = alone.lbrctl("export", program.elf).stdout
        for daemon in daemons:
            wait_until(lambda: daemon.get("/v1/binaries").status == 200)
            self.assertSameLines(daemon.lbrctl("export", binary).stdout, want)
            self.assertEqual(daemon.get(f"/v1/binaries/{binary}").json()["batches"], len(sent))
        daemons[0].lbrctl("check")

    def test_a_move_from_sqlite_can_be_interrupted_and_run_again(self):
        old, program = self.start_daemon(), fixtures.machine()
        old.lbrctl("push", "--binary", program.elf, program.exact)
        batches = [batch(APP, records(1), "id=a"), batch(LIB, records(2), "id=b", "label.zone=b")]
        push(old, batches)
        move = [harness.LBRD, "--dir", old.dir, "-c", self.write("conf", f"[store]\npostgres = {self.conninfo}\n"),
                "--migrate"]
        self.assertIn("in use", harness.run(*move, status=1).stderr)
        old.stop()

        new = self.start_store()
        server.sql(self.conninfo, "CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS"
                   " 'BEGIN PERFORM pg_sleep(100); RETURN NEW; END';"
                   " CREATE TRIGGER stall BEFORE INSERT ON runs FOR EACH ROW WHEN (NEW.traces = 2)"
                   " EXECUTE FUNCTION stall()")
        stalled = "FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
        with subprocess.Popen(move, env=harness.environment()) as interrupted:
            wait_until(lambda: server.sql(self.conninfo, f"SELECT pid {stalled}"))
            interrupted.kill()
        server.sql(self.conninfo, f"SELECT pg_terminate_backend(pid) {stalled}; DROP TRIGGER stall ON runs")
        self.assertEqual((total(new), total(new, LIB)), (0, 0))

        harness.run(*move)
        harness.run(*move)
        push(new, batches)
        self.assertEqual((total(new), total(new, LIB)), (1, 2))
        self.assertSameLines(new.lbrctl("export", program.elf.name).stdout, program.answer(program.exact))

        old.start()
        old.lbrctl("check")
        push(old, [batch(APP, records(1))])
        old.stop()
        harness.run(*move)
        self.assertEqual((total(new), total(new, LIB)), (2, 2))


if __name__ == "__main__":
    harness.main()
