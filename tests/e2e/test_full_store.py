"""The store on a file system that is really full: a small tmpfs in a mount namespace of our own."""
import contextlib
import os
import subprocess
import sys
import time

from lib import fixtures, harness
from lib.any_store import DAY
from lib.harness import batch, wait_until
from lib.traffic import APP, LIB, push, records, total

UNSHARE = ["unshare", "--map-root-user", "--mount"]
SKIPPED = 77


class FullStore(harness.TestCase):
    def setUp(self):
        harness.run("mount", "-t", "tmpfs", "-o", "size=6m", "none", self.tmp)
        self.addCleanup(harness.run, "umount", self.tmp)

    def fill(self):
        with open(self.tmp / "filler", "ab", buffering=0) as filler, contextlib.suppress(OSError):
            while True:
                filler.write(bytes(4096))

    def offer(self, daemon, *attributes, binary=APP):
        with daemon.ingest() as ingest:
            return ingest.ask(batch(binary, records(30000), *attributes)).split()[0]

    def test_full_at_start(self):
        daemon, program = self.start_daemon(directory=self.tmp), fixtures.machine()
        daemon.lbrctl("push", "--binary", program.elf, program.exact)
        push(daemon, [batch(LIB, records(100000)), batch(APP, records(3))])
        daemon.stop()
        self.fill()
        daemon.start()
        self.fill()
        self.assertEqual(self.offer(daemon, "id=1"), "RETRY")
        self.fill()
        self.assertSameLines(daemon.lbrctl("export", program.elf).stdout, program.answer(program.exact))
        daemon.lbrctl("forget", LIB)
        self.assertEqual(self.offer(daemon, "id=1"), "OK")
        self.assertEqual(total(daemon), 30003)
        daemon.lbrctl("check")

    def test_full_before_there_is_a_store(self):
        self.fill()
        daemon = self.start_daemon(directory=self.tmp)
        self.assertEqual(self.offer(daemon, "id=1"), "RETRY")
        (self.tmp / "filler").unlink()
        self.assertEqual(self.offer(daemon, "id=1"), "OK")
        self.assertEqual(total(daemon), 30000)

    def test_filled_by_the_store_itself(self):
        daemon, now, stored = self.start_daemon(directory=self.tmp), int(time.time()), 0
        while self.offer(daemon, f"label.zone={stored}", f"time={now - 30 * DAY}") == "OK":
            stored += 1
        self.assertGreater(stored, 10)
        daemon.kill()
        self.fill()
        daemon.start()
        self.assertEqual(total(daemon), 30000 * stored)
        daemon.lbrctl("backup", status=1)

        daemon.stop()
        daemon.configure("[store]\nretention = 7d\n")
        daemon.start()
        wait_until(lambda: (self.tmp / "lbrd.db").stat().st_size < 200000, "retention to give the space back")
        self.assertEqual(self.offer(daemon), "OK")
        self.assertEqual(total(daemon), 30000)
        daemon.lbrctl("check")


if __name__ == "__main__":
    if "LBRD_UNSHARED" in os.environ:
        harness.main()
    if subprocess.run([*UNSHARE, "mount", "-t", "tmpfs", "none", "/tmp"]).returncode:
        sys.exit(SKIPPED)
    os.execvpe(UNSHARE[0], [*UNSHARE, sys.executable, "-B", *sys.argv], os.environ | {"LBRD_UNSHARED": "1"})
