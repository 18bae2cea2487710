"""The ingest protocol and lbrctl push: what counts, what does not, and what the sender is told."""
import ctypes
import random
import re
import signal
import socket
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from lib import bolt, fixtures, harness
from lib.harness import batch, run, wait_until
from lib.traffic import APP, LIB, converse, counts, stored, upload, words


def segment(kind, traces, version=1):
    """A SEGMENT request for (branch, from, to, count, mispredicts) with small numbers, none below the one before."""
    body, last = bytes([version, len(traces)]), 0
    for branch, target, end, count, mispredicts in traces:
        body += bytes([3, branch - last, 2 * (target - branch), 2 * (end - target), count, 2 * mispredicts])
        last = branch
    xxh3 = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
    xxh3.restype, xxh3.argtypes = ctypes.c_uint64, [ctypes.c_char_p, ctypes.c_size_t]
    body += xxh3(body, len(body)).to_bytes(8, "little")
    return f"SEGMENT {kind} {len(body)}\n".encode() + body


class Segments(harness.TestCase):
    def setUp(self):
        self.daemon = self.start_daemon()
        self.good = segment("branches", [(1, 2, 3, 10, 0), (4, 5, 6, 20, 0)])

    def test_segments_count_as_their_records_do(self):
        request = batch(APP, self.good + b"T 1 2 3 5\n" + self.good, "id=t")
        with self.daemon.ingest() as ingest:
            for byte in request:
                ingest.send(bytes([byte]))
            self.assertEqual(ingest.reply(), "OK stored 5 records")
            self.assertEqual(ingest.ask(batch(APP, "T 4 5 6 40\nT 1 2 3 25\n", "id=t")), "OK stored already")
        self.assertEqual(stored(self.daemon), {"T 1 2 3 25", "T 4 5 6 40"})

    def test_a_bad_segment_costs_only_its_batch(self):
        inner = b"\nEND\n" + batch(APP, "B 7 8 9 0\n")
        for bad, cause in [(self.good[:-1] + bytes([self.good[-1] ^ 1]), "checksum"),
                           (segment("branches", [(1, 2, 3, 1, 0)], version=2), "format 2"),
                           (segment("branches", [(0, 0, 3, 1, 0), (0, 0, 3, 1, 0)]), "malformed"),
                           (segment("samples", [(0, 2, 3, 1, 0)]), "fields that they lack"),
                           (segment("memory", [(1, 2, 3, 1, 0)]), "fields that they lack"),
                           (segment("outcomes", [(0, 2, 3, 1, 1)]), "fields that they lack"),
                           (segment("twigs", [(1, 2, 3, 1, 0)]), "holds branches")]:
            skipped = f"SEGMENT branches {len(inner)}\n".encode() + inner
            replies = converse(self.daemon, batch(APP, self.good + bad + skipped), batch(LIB, self.good))
            self.assertEqual(words(replies), ["ERROR", "OK"])
            self.assertRegex(replies[0], f"line 3: .*{cause}")
        self.assertEqual(converse(self.daemon, self.good, f"HAVE {APP}\n"),
                         ["ERROR SEGMENT comes without BEGIN", "OK no"])
        self.assertEqual(stored(self.daemon), set())

    def test_the_expected_number_of_records_is_only_a_hint(self):
        replies = converse(self.daemon, *(batch(APP, self.good, f"expect={n}") for n in (0, 1, 2**63 - 1, "many")))
        self.assertEqual(words(replies), ["OK", "OK", "OK", "ERROR"])
        self.assertEqual(stored(self.daemon), {"T 1 2 3 30", "T 4 5 6 60"})

    def test_a_bad_size_or_a_cut_ends_the_connection(self):
        for rest in ["0\nEND\n", "16385\nEND\n", "x\nEND\n", "100\nEND", "100\nEND\n"]:
            replies = converse(self.daemon, f"BEGIN binary={APP}\nB 1 2 3 0\nSEGMENT branches {rest}")
            self.assertEqual(words(replies), ["ERROR"], rest)
        self.assertEqual(stored(self.daemon), set())

    def test_push_sends_traces_that_take_the_most_bytes(self):
        draw = random.Random(1).getrandbits
        lines = {f"T {draw(63):x} {draw(63):x} {draw(63):x} {draw(62)}" for _ in range(4000)}
        self.daemon.lbrctl("push", "--binary-id", APP, "-", input="\n".join(lines))
        self.assertEqual(stored(self.daemon), lines)


class Batches(harness.TestCase):
    def setUp(self):
        self.daemon = self.start_daemon()

    def test_replies_come_in_order_and_a_bad_batch_costs_only_itself(self):
        replies = converse(
            self.daemon,
            batch(APP, "B 1 2 10 1\n"),
            batch(APP, "B 1 2 100 0\nB 1 2\nB 1 2 100 0\n"),
            f"HAVE {APP}\nHELLO\nEND\n",
            f"BEGIN binary={APP}\nB 1 2 1000 0\n",
            batch(APP, "\ufeffB 1 2 5 2\r\n\r\n# note\nB other:1 X:2 7 0\n"),
            batch(APP, f"B 1 2 100 0\nHAVE {APP}\n"),
            batch(APP, ""),
            f"BEGIN binary={APP}\nB 1 2 1000 0\nEN",
        )
        self.assertEqual(words(replies), "OK ERROR OK ERROR ERROR ERROR OK ERROR OK ERROR".split())
        self.assertRegex(replies[1], "line 3: too few fields")
        self.assertEqual(replies[2], "OK no")
        self.assertEqual(stored(self.daemon), {"B 1 2 15 3"})

    def test_the_last_end_needs_no_line_feed(self):
        for ending in "END", "END\r", "END\r\n  ":
            replies = converse(self.daemon, f"BEGIN binary={APP}\nB 1 2 1 0\n{ending}")
            self.assertEqual(replies, ["OK stored 1 records"])
        self.assertEqual(stored(self.daemon), {"B 1 2 3 0"})

    def test_bad_begin_lines(self):
        now = int(time.time())
        for fields in ["weight=0", "weight=-1", "weight=1.5", "time=soon", "time=0", f"time={now * 1000}", "id=",
                       "id=a id=b", "id=" + "x" * 256, "label.a", "label.a=1 label.a=2", "label.a=\x1b", "colour=red"]:
            [reply] = converse(self.daemon, batch(APP, "B 1 2 3 0\n", fields))
            self.assertRegex(reply, r"^ERROR line 1: [ -~]*$", fields)
        self.assertEqual(words(converse(self.daemon, batch("xyz", ""), "BEGIN\nEND\n")), ["ERROR", "ERROR"])
        self.assertEqual(stored(self.daemon), set())

    def test_weight_labels_and_time(self):
        now = int(time.time())
        converse(
            self.daemon,
            batch(APP, f"B 1 2 3 1\nB 5 6 {2**62} 0\n", "weight=10", "label.cpu=EPYC%209"),
            batch(APP, "B 1 2 4 0\n", f"time={now - 7200}"),
        )
        self.assertEqual(stored(self.daemon, query="&label.cpu=EPYC%209"), {"B 1 2 30 10", f"B 5 6 {2**63 - 1} 0"})
        self.assertEqual(stored(self.daemon, query=f"&until={now - 3600}"), {"B 1 2 4 0"})

    def test_a_token_counts_once(self):
        records = "B 1 2 10 1\nT 3 4 5 6\n"
        replies = converse(
            self.daemon,
            batch(APP, records, "id=t"),
            batch(APP, f"T {APP}:0x3 4 5 2\nT 3 4 5 4\r\nT 1 2 -1 10 1\n", "id=t", f"time={int(time.time()) - 60}"),
            batch(APP, "B 1 2 11 1\nT 3 4 5 6\n", "id=t"),
            batch(APP, records, "id=t", "weight=2"),
            batch(APP, records + "S 1 1\n", "id=t"),
            batch(APP, records, "id=t", "label.zone=b"),
            batch(LIB, records, "id=t"),
        )
        self.assertEqual(words(replies), "OK OK ERROR ERROR ERROR OK OK".split())
        self.daemon.kill()
        self.daemon.start()
        replies = converse(self.daemon, batch(APP, records, "id=t"), batch(APP, "B 1 2 1 1\n", "id=t"))
        self.assertEqual(words(replies), ["OK", "ERROR"])
        self.assertEqual(stored(self.daemon), {"B 1 2 20 2", "T 3 4 5 12"})

    def test_one_token_on_many_connections_at_once(self):
        connections = [self.enterContext(self.daemon.ingest()) for _ in range(4)]
        for token in range(100):
            for ingest in connections:
                ingest.send(f"BEGIN binary={APP} id={token}\nB 1 2 1 0\n")
            for ingest in connections:
                ingest.send("END\n")
            replies = sorted(ingest.reply() for ingest in connections)
            self.assertEqual(replies, ["OK stored 1 records"] + ["OK stored already"] * 3)
        self.assertEqual(stored(self.daemon), {"B 1 2 100 0"})

    def test_requests_may_be_split_anywhere(self):
        program = fixtures.machine()
        records, seeded = program.exact.read_text(), random.Random(1)
        data = upload(program.build_id, program.elf.read_bytes()) + batch(program.build_id, records)
        with self.daemon.ingest() as ingest:
            while data:
                size = seeded.choice([1, 2, 7, 90, 700])
                ingest.send(data[:size])
                data = data[size:]
                time.sleep(0)
            self.assertEqual(words(ingest.finish()), ["OK", "OK"])
        self.assertSameLines(self.daemon.lbrctl("export", "app").stdout, program.answer(program.exact))

    def test_a_sender_that_does_not_wait_still_counts(self):
        with self.daemon.ingest() as ingest:
            ingest.send(batch(APP, "B 1 2 1 0\n") * 2000 + f"BEGIN binary={APP}\nB 1 2 77".encode())
        self.daemon.await_metric("lbrd_batches_stored_total", 2000)
        self.daemon.await_metric("lbrd_batches_refused_total", 1)
        self.assertEqual(stored(self.daemon), {"B 1 2 2000 0"})

    def test_uploads(self):
        program = fixtures.machine()
        elf, have = program.elf.read_bytes(), f"HAVE {program.build_id}\n"
        replies = converse(
            self.daemon, upload(APP, elf), upload("xyz", elf), upload(APP, b"END\n"), upload(APP, b""), have,
            upload(program.build_id, elf, "my app"), have, f"HAVE {APP}\n", upload(APP, elf)[:-1],
        )
        self.assertEqual(words(replies), "ERROR ERROR ERROR ERROR OK OK OK OK ERROR".split())
        self.assertEqual([replies[4], replies[6], replies[7]], ["OK no", "OK yes", "OK no"])
        self.assertIn("my app", self.daemon.lbrctl("list").text)
        self.assertEqual(words(converse(self.daemon, f"UPLOAD {APP} many app\n", have)), ["ERROR"])
        self.assertEqual(list((self.daemon.dir / "incoming").iterdir()), [])


class Streams(harness.TestCase):
    def test_each_named_binary_gets_its_profile(self):
        daemon = self.start_daemon()
        replies = converse(daemon, f"T {APP}:1 {LIB}:2 {LIB}:3 5\nB 0xCC33{'0' * 36}:1 cc33:2 7 1\nB X:1 X:2 3 0\n")
        self.assertEqual(replies, ["OK stored 2 records"])
        self.assertEqual([stored(daemon, binary) for binary in (APP, LIB, "cc33")],
                         [{"T 1 0 0 5"}, {"T 0 2 3 5"}, {"B 1 2 7 1"}])

    def test_bad_and_unfinished_lines_cost_only_themselves(self):
        daemon, line = self.start_daemon(), f"B {APP}:1 {APP}:2 "
        [reply] = converse(daemon, f"{line}1 0\nB 1 2 10 0\nnonsense\n{'x' * 100000}\n{line}2 0\n{line}12")
        self.assertRegex(reply, "^ERROR line 2: .*name its binary.* stored 2 records, refused 4")
        self.assertEqual(stored(daemon), {"B 1 2 3 0"})

    def test_lines_are_stored_while_the_stream_is_open_and_at_a_stop(self):
        daemon, line = self.start_daemon("[store]\nflush_interval = 1\n"), f"B {APP}:1 {APP}:2 1 0\n"
        with daemon.ingest() as ingest:
            ingest.send(line)
            daemon.await_metric("lbrd_records_stored_total", 1)
            self.assertEqual(stored(daemon), {"B 1 2 1 0"})
            daemon.signal(signal.SIGSTOP)
            ingest.send(line * 1000 + f"BEGIN binary={APP}\nB 1 2 5000 0\n")
            daemon.signal(signal.SIGTERM)
            daemon.signal(signal.SIGCONT)
            daemon.wait()
            self.assertEqual(words([ingest.reply(), ingest.reply()]), ["RETRY", "OK"])
        daemon.start()
        self.assertEqual(stored(daemon), {"B 1 2 1001 0"})

    def test_the_man_page_examples(self):
        daemon, program = self.start_daemon(), fixtures.machine()
        self.write("app", program.elf.read_bytes())
        self.write("app.preagg", program.exact.read_bytes())
        page = (harness.SOURCE / "man/lbrd-protocol.7").read_text().split(".Sh EXAMPLES")[1]
        for example in re.findall(r"^\.Bd.*?\n(.*?)^\.Ed", page, re.M | re.S):
            script = f"PATH={harness.BUILD}:$PATH\n" + example.replace("/run/lbrd", str(daemon.dir))
            self.assertRegex(run("sh", "-c", script, cwd=self.tmp).text, "^OK stored")
        self.assertSameLines(daemon.lbrctl("export", program.elf).stdout, program.answer(program.exact))
        self.assertEqual(stored(daemon, "5f3c9a7e"), {"B 401a2c 401b00 129 3"})


class Push(harness.TestCase):
    def test_eight_senders_and_a_restart_give_the_bytes_of_one_push(self):
        daemon, program = self.start_daemon(), fixtures.machine()
        lines = program.exact.read_text().splitlines(True)
        parts = [self.write(f"part{n}", "".join(lines[n::64])) for n in range(64)]
        with ThreadPoolExecutor(8) as pool:
            pushes = [pool.submit(daemon.lbrctl, "push", "--retry=5m", "--binary", program.elf, p) for p in parts]
            pushes[20].result()
            daemon.restart()
            for push in pushes:
                push.result()
        self.assertSameLines(daemon.lbrctl("export", program.elf).stdout, program.answer(program.exact))

    def test_perf2bolt_reads_mispredicts_back(self):
        daemon, program = self.start_daemon(), fixtures.machine()
        text = re.sub(r"^([TR] .*)$", r"\1 2", program.exact.read_text(), flags=re.M)
        daemon.lbrctl("push", "--binary", program.elf, "-", input=text)
        again = self.write("again", daemon.lbrctl("export", program.elf, "--format", "preagg").stdout)
        self.assertSameLines(daemon.lbrctl("export", program.elf).stdout, bolt.perf2bolt(program.elf, again))

    def test_each_call_is_new_unless_its_id_repeats(self):
        daemon, profile = self.start_daemon(), self.write("profile", "B 1 2 1 0")
        for options in [[], [], ["--id", "a"], ["--id", "a"], ["--weight", "10", "-l", "cpu=EPYC 9%"]]:
            daemon.lbrctl("push", "--binary-id", APP, *options, profile)
        result = daemon.lbrctl("push", "--binary-id", APP, "--id", "a", profile, profile, status=1)
        self.assertIn("other records", result.stderr)
        self.assertEqual(stored(daemon), {"B 1 2 13 0"})
        self.assertEqual(stored(daemon, query="&label.cpu=EPYC%209%25"), {"B 1 2 10 0"})

    def test_a_large_profile_goes_in_batches_with_repeatable_tokens(self):
        daemon = self.start_daemon()
        profile = self.write("profile", "".join(f"B {n:x} 2 1 0\n" for n in range(1, 500002)) + "S 1 1\n")
        for _ in range(2):
            daemon.lbrctl("push", "--binary-id", APP, "--id", "a", profile)
        self.assertEqual(daemon.metric("lbrd_batches_stored_total"), 3)
        self.assertEqual(daemon.metric("lbrd_batches_repeated_total"), 3)
        self.assertEqual(daemon.metric("lbrd_records_stored_total"), 500002)

    def test_bad_input_leaves_nothing_counted(self):
        daemon, good = self.start_daemon(), self.write("good", f"B {APP}:1 {APP}:2 1 0\n")
        for text, options, status, cause in [
            ("B 1 2 1 0\nB 1 2 -5 0\n", ["--binary-id", APP], 1, "bad: line 2: '-5'"),
            ("B 1 2 1 0\n", [], 2, "name no binary"),
            ("", ["--binary-id", LIB], 1, "other binaries"),
            ("", ["--time", "1970-01-02"], 1, "max_past"),
            ("", ["--id", "a b"], 2, "token"),
        ]:
            self.assertIn(cause, daemon.lbrctl("push", *options, good, self.write("bad", text), status=status).stderr)
        self.assertEqual(stored(daemon), set())

    def test_it_tries_again_under_the_same_token(self):
        server = self.enterContext(socket.socket(socket.AF_UNIX))
        server.bind(str(self.tmp / "ingest.sock"))
        server.listen()
        requests = []

        def serve(replies):
            for reply in replies:
                with harness.Ingest(server.accept()[0]) as ingest:
                    requests.append(list(iter(ingest.replies.readline, b"END\n")))
                    ingest.send(reply)

        threading.Thread(target=serve, args=(["RETRY full\n", "", "OK\n", "RETRY full\n"],), daemon=True).start()
        push = ("--dir", self.tmp, "push", "--binary-id", APP, self.write("profile", "B 1 2 3 0\n"))
        harness.lbrctl(*push)
        self.assertEqual(requests, [requests[0]] * 3)
        self.assertRegex(requests[0][0], b" id=[0-9a-f]{32}")
        self.assertIn("full", harness.lbrctl(*push, "--retry", "0", status=1).stderr)


class Limits(harness.TestCase):
    def records(self, count, first=1):
        return "".join(f"B {n:x} 2 1 0\n" for n in range(first, first + count))

    def test_line(self):
        daemon = self.start_daemon()
        lines = [f"B {1:0{size - 8}} 2 1 0\n" for size in (16384, 16385, 1 << 20, 20)]
        replies = converse(daemon, *(batch(APP, line) for line in lines))
        self.assertEqual(words(replies), ["OK", "ERROR", "ERROR", "OK"])
        self.assertRegex(replies[2], "line 2: .*longer")

    def test_distinct_traces_and_not_records_limit_a_batch(self):
        daemon = self.start_daemon("[ingest]\nmax_batch_traces = 1000\nbatch_memory = 32M\n")
        replies = converse(daemon, batch(APP, self.records(1000) * 1200), batch(APP, self.records(1001)))
        self.assertEqual(words(replies), ["OK", "ERROR"])
        self.assertEqual(set(counts(stored(daemon)).values()), {1200})

    def test_large_batches_cannot_shut_out_small_ones(self):
        daemon = self.start_daemon("[ingest]\nbatch_memory = 1M\n")
        self.assertRegex(converse(daemon, batch(APP, self.records(40000)))[0], "^ERROR .*split it")
        with daemon.ingest() as hog:
            hog.send(f"BEGIN binary={LIB}\n" + self.records(16000))
            daemon.await_metric("lbrd_batch_memory_bytes", 640000)
            replies = converse(daemon, batch(APP, self.records(16000)), batch(APP, self.records(1000)))
            self.assertEqual(words(replies), ["RETRY", "OK"])
            self.assertRegex(hog.ask("END\n"), "^OK")
        self.assertEqual(words(converse(daemon, batch(APP, self.records(16000)))), ["OK"])
        wait_until(lambda: daemon.metric("lbrd_batch_memory_bytes") == 0)

    def test_large_batches_wait_for_read_slots_and_stalled_ones_lose_theirs(self):
        daemon = self.start_daemon("[ingest]\nthreads = 1\nbatch_memory = 48M\n")
        request = batch(APP, self.records(17000))
        connections = [self.enterContext(daemon.ingest()) for _ in range(28)]
        for stalled in connections[:12]:
            stalled.send(request[:-4])
        daemon.await_metric("lbrd_batch_memory_bytes", (12 << 20) + 1)
        # All are well under way before any ends, however the threads below are scheduled.
        for ingest in connections[12:]:
            ingest.send(request[:80000])
        with ThreadPoolExecutor(16) as pool:
            replies = list(pool.map(lambda ingest: ingest.ask(request[80000:]), connections[12:]))
        self.assertEqual(words(replies), ["OK"] * 16)
        self.assertGreater(daemon.metric("lbrd_ingest_pauses_total"), 0)

    def test_full_maps_make_senders_wait_and_lose_nothing(self):
        daemon = self.start_daemon("[ingest]\nmap_memory = 64K\n[store]\nflush_interval = 1h\n")
        stream = "".join(f"B {LIB}:{n:x} 2 1 0\n" for n in range(1, 20001))
        with ThreadPoolExecutor(4) as pool:
            work = [batch(APP, self.records(5000)) * 4, stream] * 2
            replies = sum(pool.map(lambda text: converse(daemon, text), work), [])
        self.assertEqual(words(replies), ["OK"] * 10)
        self.assertEqual(Counter(counts(stored(daemon)).values()), {8: 5000})
        self.assertEqual(Counter(counts(stored(daemon, LIB)).values()), {2: 20000})
        self.assertGreater(daemon.metric("lbrd_ingest_pauses_total"), 0)
        self.assertEqual(daemon.metric("lbrd_map_memory_bytes"), 0)

    def test_a_label_set_is_held_once_whichever_loop_it_comes_through(self):
        daemon = self.start_daemon("[ingest]\nthreads = 4\nmap_memory = 1M\n[store]\nflush_interval = 1h\n")
        held = []
        for number in range(1, 5):
            self.enterContext(daemon.ingest()).send("".join(f"B {APP}:{n + 1:x} 1 1 0\n" for n in range(3000)))
            wait_until(lambda: daemon.metric("lbrd_records_received_total") == 3000 * number)
            held.append(daemon.metric("lbrd_map_memory_bytes"))
        self.assertLess(held[3] - held[1], 4096)

    def test_a_sender_that_never_reads_is_held_back_alone(self):
        daemon = self.start_daemon("[ingest]\nthreads = 1\n")
        with daemon.ingest() as flood:
            flood.socket.settimeout(0.2)
            with self.assertRaises(TimeoutError):
                flood.send("HELLO\n" * 1000000)
            self.assertEqual(words(converse(daemon, batch(APP, "B 1 2 3 0\n"))), ["OK"])
            self.assertLess(daemon.metric("lbrd_batch_memory_bytes"), 3 << 20)
        self.assertLess(daemon.log().count("\n"), 50)

    def test_connections(self):
        daemon = self.start_daemon("[ingest]\nmax_connections = 2\n")
        with daemon.ingest() as first, daemon.ingest() as second, daemon.ingest() as third:
            self.assertRegex(third.reply(), "^RETRY .*max_connections")
            self.assertEqual([ingest.ask(f"HAVE {APP}\n") for ingest in (first, second)], ["OK no"] * 2)
        daemon.lbrctl("push", "--binary-id", APP, "-", input="B 1 2 3 0\n")

    def test_running_out_of_descriptors(self):
        daemon = self.start_daemon("[ingest]\nthreads = 1\n", wrapper=["prlimit", "--nofile=64:64"])
        connections = [self.enterContext(daemon.ingest()) for _ in range(100)]
        wait_until(lambda: "cannot accept a sender" in daemon.log())
        for ingest in connections:
            ingest.close()
        daemon.lbrctl("push", "--binary-id", APP, "-", input="B 1 2 3 0\n")

    def test_idle_and_slow_senders(self):
        daemon = self.start_daemon("[ingest]\nidle_timeout = 1\nbatch_timeout = 1\n")
        with daemon.ingest() as quiet, daemon.ingest() as stalled, daemon.ingest() as slow:
            for ingest in stalled, slow:
                ingest.send(f"BEGIN binary={APP}\nB 1 2 100 0\n")
            wait_until(lambda: slow.send("B 1 2 100 0\n") or daemon.metric("lbrd_batches_deferred_total") == 2)
            self.assertRegex(slow.reply(), "^RETRY .*batch_timeout")
            self.assertRegex(slow.ask(b"END\n" + batch(APP, "B 1 2 3 0\n")), "^OK")
            self.assertRegex(stalled.reply(), "^RETRY .*idle_timeout")
            self.assertEqual([quiet.reply(), stalled.reply()], ["", ""])
        self.assertEqual(stored(daemon), {"B 1 2 3 0"})

    def test_uploads(self):
        program = fixtures.machine()
        elf = program.elf.read_bytes()
        daemon = self.start_daemon(f"[ingest]\nmax_upload = {len(elf)}\nmax_uploads = 1\n")
        request = upload(program.build_id, elf)
        with daemon.ingest() as first:
            self.assertRegex(first.ask(upload(program.build_id, elf + b"\0")[:100]), "^ERROR .*max_upload")
        with daemon.ingest() as first:
            first.send(request[:-1])
            wait_until(lambda: any(daemon.dir.glob("incoming/*")))
            self.assertEqual(words(converse(daemon, request, f"HAVE {APP}\n")), ["RETRY", "OK"])
            self.assertRegex(first.ask(request[-1:]), "^OK")

    def test_times_label_sets_and_binaries(self):
        daemon, now = self.start_daemon("[store]\nmax_label_sets = 2\nmax_binaries = 1\n"), int(time.time())
        times = [now + 86400 - 600, now + 86400 + 600, now - 3650 * 86400 + 600, now - 3650 * 86400 - 600]
        fields = [f"time={when}" for when in times] + ["label.a=1", "label.a=2", "label.a=1"]
        replies = converse(daemon, *(batch(APP, "B 1 2 1 0\n", field) for field in fields))
        self.assertEqual(words(replies), "OK RETRY OK ERROR OK RETRY OK".split())
        [reply] = converse(daemon, f"B {APP}:1 2 1 0\nB {LIB}:1 2 1 0\n")
        self.assertRegex(reply, "^ERROR .*max_binaries.* stored 1 records, refused 0, lost 1")
        self.assertEqual(stored(daemon), {"B 1 2 5 0"})


if __name__ == "__main__":
    harness.main()
