"""The tests that every kind of store must pass."""
import threading
import time

from lib import fixtures, harness
from lib.harness import batch, wait_until
from lib.traffic import APP, LIB, push, records, total

DAY = 86400


def figure(daemon, name):
    return daemon.get("/v1/status").json()["store"][name]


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
        self.assertEqual([reply.split()[0] for reply in replies], ["OK", "OK", "RETRY", "OK"])
        self.assertIn("max_label_sets", replies[2])
