"""Nothing that was acknowledged is lost or doubled, whatever fails.

LBRD_KILLS (default 12) and LBRD_SOAK_SECONDS (default: a few batches from each sender) make two of
these tests long; tests/stress/endurance does that.
"""
import asyncio
import contextlib
import itertools
import os
import random
import re
import resource
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lib import faults, fixtures, harness
from lib.faults import ALLOCATIONS, CLOCK_OFFSET_S, SYNCS, WRITES
from lib.harness import batch
from lib.traffic import APP, LIB, counts, stored, upload

KILLS = int(os.environ.get("LBRD_KILLS", 12))
SOAK_S = int(os.environ.get("LBRD_SOAK_SECONDS", 0))


def ask(daemon, request):
    """The reply, or "" if there is none."""
    with contextlib.suppress(OSError), daemon.ingest() as ingest:
        ingest.send(request)
        return "".join(ingest.finish())
    return ""


class Builds:
    """Any number of ELF files, which differ in their build-ids."""

    def __init__(self):
        program = fixtures.machine()
        self.elf, self.build_id = program.elf.read_bytes(), program.build_id

    def id(self, number):
        return f"{number:08x}{self.build_id[8:]}"

    def upload(self, number):
        return upload(self.id(number), self.elf.replace(bytes.fromhex(self.build_id), bytes.fromhex(self.id(number))))


class Faults(harness.TestCase):
    def setUp(self):
        self.builds = Builds()
        self.daemon, self.control = faults.start(self, "[store]\ntoken_lifetime = 0\n")

    def test_kills_at_random_moments(self):
        daemon, seeded, done = self.daemon, random.Random(1), threading.Event()

        def insist(request):
            while not (reply := ask(daemon, request)).startswith("OK"):
                self.assertRegex(reply, "^(RETRY|$)")
                time.sleep(0.003)

        def send(sender):
            sent = Counter()
            for number in itertools.takewhile(lambda _: not done.is_set(), itertools.count(1)):
                # One trace is this batch's alone, and the others are shared by many.
                lines = [f"B {sender:x} {number:x} 1 0"] + [f"B ff {n:x} {sender} 0" for n in range(number % 300)]
                insist(batch(APP, "\n".join(lines) + "\n", f"id={sender}-{number}", f"label.zone={number % 3}"))
                sent.update(counts(lines))
            return sent

        def send_binaries():
            for number in itertools.count():
                insist(self.builds.upload(number))
                if done.wait(0.01):
                    return number + 1

        with ThreadPoolExecutor(9) as pool:
            senders, uploader = [pool.submit(send, sender) for sender in range(1, 9)], pool.submit(send_binaries)
            try:
                for _ in range(KILLS):
                    time.sleep(seeded.uniform(0, 0.08))
                    daemon.kill()
                    # Each start finds windows that are old enough to roll up.
                    self.control[CLOCK_OFFSET_S] += 5 * 3600
                    daemon.start()
            finally:
                done.set()
        sent = sum((sender.result() for sender in senders), Counter())
        daemon.kill()
        daemon.start()
        self.assertEqual(+counts(stored(daemon)), sent)
        for number in range(uploader.result()):
            self.assertEqual(ask(daemon, f"HAVE {self.builds.id(number)}\n"), "OK yes")
        daemon.lbrctl("check")
        print(f"{KILLS} kills, {sum(key[0] != 'ff' for key in sent)} batches, {uploader.result()} uploads", end=" ")

    def fail_each(self, call):
        """Fails the first such call of an upload, a batch and a stream, then the second, and so on."""
        daemon, streamed, failures = self.daemon, {}, 0
        for n in itertools.count(1):
            request = batch(APP, f"B {n:x} 1 1 0\nB {n:x} 2 1 0\nM 1 2 3\n", f"id={n}")
            self.control[call] = n
            replies = [ask(daemon, text) for text in (self.builds.upload(n), request, f"B {LIB}:{n:x} 1 1 0\n")]
            is_last, self.control[call] = self.control[call] > 0, 0
            failures += not all(reply.startswith("OK") for reply in replies)

            self.assertRegex(replies[0], "^(OK|RETRY|$)")
            if replies[0].startswith("OK"):
                self.assertEqual(ask(daemon, f"HAVE {self.builds.id(n)}\n"), "OK yes")
            again = {"OK": "^OK stored already", "RETRY": "^OK stored 3", "": "^OK"}[replies[1].split(" ")[0]]
            self.assertRegex(ask(daemon, request), again)
            streamed[n] = {"OK": [1], "": [0, 1]}.get(replies[2].split(" ")[0], [0])
            if is_last:
                break
        daemon.restart()
        self.assertGreater(failures, 2)
        self.assertEqual(stored(daemon), {f"B {n:x} {to} 1 0" for n in streamed for to in (1, 2)})
        got = counts(stored(daemon, LIB))
        for n, allowed in streamed.items():
            self.assertIn(got[f"{n:x}", "1", "f" * 16], allowed, n)
        daemon.lbrctl("check")
        print(f"{len(streamed) - 1} faults, {failures} felt", end=" ")

    def test_health_returns_without_a_sender(self):
        def failed():
            self.control[SYNCS] = 1
            ask(self.daemon, batch(APP, "B 1 2 3 0\n"))
            return self.daemon.metric("lbrd_flushes_failed_total")

        harness.wait_until(failed)
        harness.wait_until(lambda: self.daemon.get("/healthz").status == 200)
        self.assertIn("counts are being stored again", self.daemon.log())

    def test_each_write_fails(self):
        self.fail_each(WRITES)

    def test_each_sync_fails(self):
        self.fail_each(SYNCS)

    def test_each_allocation_fails(self):
        self.fail_each(ALLOCATIONS)


class SystemCalls(harness.TestCase):
    def test_all_that_is_written_is_synced_before_the_ok(self):
        log, request = self.tmp / "calls", batch(APP, "B 1 2 3 0\n", "id=a")
        strace = ["strace", "-fy", "-o", log, "-e", "trace=write,pwrite64,fsync,fdatasync,sendto"]
        # LeakSanitizer does not work under a tracer.
        daemon = self.start_daemon(wrapper=strace, env={"ASAN_OPTIONS": "detect_leaks=0"})
        for text in request, Builds().upload(1), f"B {LIB}:1 2 3 0\n":
            self.assertRegex(ask(daemon, text), "^OK")
        daemon.kill()
        unsynced, syncing, syncs, replies = set(), {}, 0, 0
        for thread, call in (line.split(None, 1) for line in log.read_text().splitlines()):
            if found := re.match(r"p?write(?:64)?\(\d+<([^>]*(?:-wal|/incoming/[^>]*))>", call):
                unsynced.add(found[1])
            if found := re.match(r"f(?:data)?sync\(\d+<([^>]*)>", call):
                syncing[thread] = found[1]
            if thread in syncing and call.endswith("= 0"):
                unsynced.discard(syncing.pop(thread))
                syncs += 1
            if re.match(r'sendto\(.*"OK', call):
                self.assertEqual(unsynced, set(), call)
                self.assertGreater(syncs, 0, call)
                syncs, replies = 0, replies + 1
        self.assertEqual(replies, 3)


class Soak(harness.TestCase):
    SENDERS, EXPORTERS, CAP_KIB = 1000, 10, 512 << 10

    def memory_kib(self, daemon, field):
        return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{daemon.pid}/status").read_text())[1])

    async def send(self, daemon, binary_id, sender, parts, everyone):
        replies, requests = await asyncio.open_unix_connection(sock=harness.connect(daemon.ingest_socket))
        await everyone.wait()
        sent, deadline = Counter(), time.monotonic() + SOAK_S
        while sent.total() < 2 or time.monotonic() < deadline:
            part = (sender + sent.total()) % len(parts)
            requests.write(batch(binary_id, parts[part], f"id={sender}-{sent.total()}", f"label.zone={sender % 10}"))
            reply = await replies.readline()
            self.assertRegex(reply, b"^(OK|RETRY)")
            sent[part] += reply.startswith(b"OK")
        requests.close()
        return sent

    async def send_all(self, daemon, binary_id, parts):
        everyone = asyncio.Barrier(self.SENDERS)
        senders = (self.send(daemon, binary_id, sender, parts, everyone) for sender in range(self.SENDERS))
        return sum(await asyncio.gather(*senders), Counter())

    def test_a_thousand_senders_and_ten_exporters(self):
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
        daemon, done = self.start_daemon(), threading.Event()
        program = fixtures.sqlite() if SOAK_S else fixtures.machine()
        lines = program.exact.read_text().splitlines(True)
        parts = ["".join(lines[n::8]) for n in range(8)]
        daemon.lbrctl("push", "--binary", program.elf, program.exact)
        resident_kib, log_bytes = [], []

        def export():
            while not done.wait(0.01):
                self.assertEqual(daemon.get(f"/v1/binaries/{program.build_id}/profile").status, 200)
                resident_kib.append(self.memory_kib(daemon, "VmRSS"))
                log_bytes.append((daemon.dir / "lbrd.db-wal").stat().st_size)

        with ThreadPoolExecutor(self.EXPORTERS) as pool:
            exporters = [pool.submit(export) for _ in range(self.EXPORTERS)]
            try:
                sent = asyncio.run(self.send_all(daemon, program.build_id, parts))
            finally:
                done.set()
        for exporter in exporters:
            exporter.result()

        want = Counter()
        for part, text in enumerate(parts):
            want.update({trace: count * (1 + sent[part]) for trace, count in counts(text.splitlines()).items()})
        self.assertEqual(counts(stored(daemon, program.build_id)), want)
        if SOAK_S:
            third, peak = len(resident_kib) // 3, self.memory_kib(daemon, "VmHWM")
            peaks = [max(resident_kib[n * third:(n + 1) * third]) for n in range(3)]
            print(f"{sent.total()} batches, {len(resident_kib)} exports; KiB by thirds {peaks}, peak {peak}", end=" ")
            print(f"and {max(log_bytes) >> 20} MiB of log", end=" ")
            self.assertLess(peak, self.CAP_KIB)
            self.assertLess(max(log_bytes), 1 << 30)
            self.assertLess(peaks[2], 1.15 * max(peaks[:2]))


if __name__ == "__main__":
    harness.main()
