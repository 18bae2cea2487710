"""The HTTP endpoint: curl, errors, limits, and clients that are slow or leave."""
import concurrent.futures
import contextlib
import os
import re
import socket

from lib import bolt, fixtures, harness
from lib.harness import batch, connect, run


def read_all(sock):
    with sock.makefile("rb") as stream:
        return stream.read()


class Endpoint(harness.TestCase):
    def load(self, config=None):
        self.daemon = self.start_daemon(config)
        self.program = fixtures.machine()
        self.answer = self.program.answer(self.program.exact)
        self.path = f"/v1/binaries/{self.program.build_id}/profile"
        self.daemon.lbrctl("add", self.program.elf)
        with self.daemon.ingest() as ingest:
            ingest.ask(batch(self.program.build_id, self.program.exact.read_bytes(), "label.app/name=a+b"))

    def ask_raw(self, data):
        with connect(self.daemon.query_socket) as sock:
            sock.sendall(data)
            sock.shutdown(socket.SHUT_WR)
            return read_all(sock)

    def start_large_export(self):
        """A connection whose reply is more than the socket holds."""
        if not hasattr(self, "large"):
            self.large = "/v1/binaries/abcd/profile?format=preagg"
            records = "".join(f"B {0x7f0000000000 + n:x} {0x7f1000000000 + n:x} 1000000 0\n" for n in range(150000))
            with self.daemon.ingest() as ingest:
                self.assertRegex(ingest.ask(batch("abcd", records)), "^OK")
        sock = self.enterContext(connect(self.daemon.query_socket))
        sock.sendall(f"GET {self.large} HTTP/1.1\r\n\r\n".encode())
        self.assertEqual(sock.recv(12), b"HTTP/1.1 200")
        return sock

    def test_curl_exports(self):
        self.load()
        url = f"http://localhost{self.path}?format=fdata&since=24h&until=&label.app%2Fname=a%2Bb&impute=0"
        for version in ("--http1.1", "--http1.0"):
            result = run("curl", "-fsS", version, "--unix-socket", self.daemon.query_socket, "-D", "/dev/stderr", url)
            self.assertSameLines(result.stdout, self.answer)
            self.assertRegex(result.stderr, r"Lbrd-Misfit-Percent: 0\.000\r\n(?s:.*)Lbrd-Summary: .*density")
        head = self.daemon.get(self.path, method="HEAD")
        self.assertGreater(float(head.headers["Lbrd-Density"]), 0)
        self.assertEqual(self.ask_raw(f"HEAD {self.path} HTTP/1.1\r\n\r\n".encode()).split(b"\r\n\r\n")[1:], [b""])
        old = self.ask_raw(f"GET {self.path} HTTP/1.0\r\nConnection: keep-alive\r\n\r\n".encode())
        self.assertIn(f"Content-Length: {len(self.answer)}\r\n".encode(), old)  # or a cut would not show
        for _ in range(2):
            result = run("curl", "-fsS", "--http1.0", "--compressed", "--unix-socket", self.daemon.query_socket,
                         "-D", "/dev/stderr", url)
            self.assertSameLines(result.stdout, self.answer)
            self.assertRegex(result.stderr, r"Content-Encoding: zstd(?s:.*)Content-Length: [1-9]")

    def test_a_profile_is_compressed_for_those_who_ask(self):
        self.load()
        curl = ("curl", "-fsS", "--compressed", "--unix-socket", self.daemon.query_socket, "-D", "/dev/stderr")
        self.assertEqual(self.daemon.get(self.path, method="HEAD", headers={"Accept-Encoding": "zstd"}).body, b"")
        for _ in range(2):
            for name in ("fdata", "fdata", "call-graph", "symbol-order", "preagg"):
                result = run(*curl, f"http://localhost{self.path}?format={name}")
                self.assertIn("Content-Encoding: zstd", result.stderr)
                self.assertSameLines(result.stdout, self.daemon.get(f"{self.path}?format={name}").body)
            self.daemon.lbrctl("push", "--binary", self.program.elf, self.program.sampled)
        for accepted, coding in [("gzip;q=0, ZSTD ; q=0.5", "zstd"), ("zstd;q=0", None), ("br,,zstd2, x-zstd", None)]:
            response = self.daemon.get(self.path, headers={"Accept-Encoding": accepted})
            self.assertEqual(response.headers["Content-Encoding"], coding, accepted)

    def test_errors_are_json_with_a_fitting_status(self):
        self.load()
        many = "&".join(f"label.k{n}=v" for n in range(200))
        for target, status, words in [
            ("/v2", 404, "no such path"),
            ("/v1/binaries/0123456789/profile", 404, "0123456789"),
            ("/v1/binaries/..%2F..%2Fetc%2Fpasswd/profile", 404, "no binary"),
            ("/v1/binaries/%1b%0d%0a%ff", 404, "'????'"),
            (f"{self.path}?label.x=y", 404, "no traces"),
            (f"{self.path}?sinse=1h", 400, "unknown parameter 'sinse'"),
            (f"{self.path}?since=soon", 400, "since: 'soon'"),
            (f"{self.path}?since=1h&since=2h", 400, "twice"),
            (f"{self.path}?since=1h&until=2h", 400, "not after"),
            (f"{self.path}?until=0", 400, "not after"),
            (f"{self.path}?format=gcov", 400, "fdata"),
            (f"{self.path}?format=fdata%00", 400, "%00"),
            (f"{self.path}?label.=x", 400, "label"),
            (f"{self.path}?{many}", 400, "more than 128"),
            (f"{self.path}?min-density=1e18", 422, "density"),
            (f"{self.path}?onto=0123456789", 409, "lbrctl add"),
            ("/healthz?verbose", 400, "unknown parameter"),
        ]:
            response = self.daemon.get(target)
            self.assertEqual((response.status, response.headers["Content-Type"]), (status, "application/json"), target)
            self.assertIn(words, response.json()["error"])
        self.assertEqual(self.daemon.admin("/v1/binaries/machine/forget?until=").status, 400)
        for method in ("POST", "DELETE", "PATCH", "BREW"):
            response = self.daemon.get(self.path, method=method)
            self.assertEqual((response.status, response.headers["Allow"]), (405, "GET, HEAD"))

    def test_sizes_are_limited(self):
        self.daemon = self.start_daemon()
        self.assertEqual(self.daemon.get("/healthz", headers={"X": "x" * 30000}).text, "ok\n")
        refused = self.daemon.get("/healthz", headers={"X": "x" * 34000})
        self.assertEqual(refused.status, 400)
        self.assertIn("32 KiB", refused.json()["error"])
        self.assertEqual(self.daemon.get("/healthz", body="x" * 4000).status, 200)
        refused = self.daemon.get("/healthz", body="x" * 5000)
        self.assertEqual(refused.status, 413)
        self.assertIn("ingest.sock", refused.json()["error"])

    def test_what_cannot_be_read_as_a_request_gets_a_page_of_html(self):
        self.daemon = self.start_daemon()
        for request, status in [
            (b"POST / HTTP/1.1\r\nContent-Length: 70000\r\n\r\n", b"413"),
            (b"POST / HTTP/1.1\r\nContent-Length: 5\r\nExpect: more\r\n\r\n", b"417"),
            (b"BEGIN binary=abcd\n", b"400"),
            (b"GET / HTTP/1.1\r\nX: " + b"x" * 66000, b"400"),
        ]:
            self.assertRegex(self.ask_raw(request), b"(?s)^HTTP/1.1 " + status + b".*Content-Type: text/html")
        self.assertEqual(self.ask_raw(b"GET /healthz"), b"")
        harness.wait_until(lambda: self.daemon.metric("lbrd_http_connections") == 1)

    def test_a_body_is_read_after_its_invitation(self):
        sock = self.enterContext(connect(self.start_daemon().query_socket))
        sock.sendall(b"GET /healthz HTTP/1.1\r\nContent-Length: 2\r\nExpect: 100-continue\r\n\r\n")
        self.assertEqual(sock.recv(100), b"HTTP/1.1 100 Continue\r\n\r\n")
        sock.sendall(b"{}")
        self.assertRegex(read_all(sock), b"^HTTP/1.1 200")

    def test_a_client_that_has_ended_its_input_gets_the_whole_reply(self):
        self.daemon = self.start_daemon()
        sock = self.start_large_export()
        sock.shutdown(socket.SHUT_WR)
        self.assertEqual(read_all(sock)[-7:], b"\r\n0\r\n\r\n")

    def test_requests_leak_no_descriptor(self):
        self.daemon = self.start_daemon()

        def sockets():
            count = 0
            for entry in os.scandir(f"/proc/{self.daemon.pid}/fd"):
                with contextlib.suppress(FileNotFoundError):
                    count += os.readlink(entry).startswith("socket:")
            return count

        self.assertEqual(self.daemon.get("/healthz").status, 200)
        before = sockets()
        self.assertGreater(before, 0)
        for _ in range(250):
            for request, start in [(b"GET /healthz HTTP/1.1\r\n\r\n", b"HTTP/1.1 200"),
                                   (b"GET /v2 HTTP/1.1\r\n\r\n", b"HTTP/1.1 404")]:
                self.assertEqual(self.ask_raw(request)[:12], start)
            for abandoned in (b"GET /metrics HTTP/1.1\r\n\r\n", b"GET /hea"):
                with connect(self.daemon.query_socket) as sock:
                    sock.sendall(abandoned)
        harness.wait_until(lambda: sockets() <= before)

    def test_idle_connections_give_way(self):
        self.daemon = self.start_daemon("[query]\nmax_connections = 4\n")
        idle = [self.enterContext(connect(self.daemon.query_socket)) for _ in range(4)]
        self.assertEqual(self.daemon.admin("/healthz", "GET").status, 200)
        self.assertEqual(self.daemon.get("/healthz").status, 200)
        self.assertRegex(read_all(idle[0]), b"(?s)^HTTP/1.1 503.*max_connections")
        self.assertEqual(harness.request(idle[1], "/healthz").status, 200)

    def test_stalled_clients_are_cut_off(self):
        self.daemon = self.start_daemon("[query]\ntimeout = 1s\n")
        silent = self.enterContext(connect(self.daemon.query_socket))
        stalled = self.start_large_export()
        self.daemon.await_metric("lbrd_http_requests_failed_total", 1)
        self.assertFalse(read_all(stalled).endswith(b"\r\n0\r\n\r\n"))
        self.assertEqual(read_all(silent), b"")

    def test_slow_readers_hold_up_nobody_until_the_limit(self):
        self.load("[query]\nworkers = 1\nmax_exports = 3\n")
        slow = [self.start_large_export() for _ in range(2)]
        self.assertSameLines(self.daemon.get(self.path).body, self.answer)
        slow.append(self.start_large_export())
        refused = self.daemon.get(self.path)
        self.assertEqual((refused.status, refused.headers["Retry-After"]), (503, "1"))
        with concurrent.futures.ThreadPoolExecutor() as pool:
            patient = pool.submit(self.daemon.lbrctl, "export", "machine")
            self.daemon.await_metric("lbrd_http_requests_failed_total", 2)
            slow[0].close()
            self.assertSameLines(patient.result().stdout, self.answer)
        self.assertTrue(read_all(slow[1]).endswith(b"\r\n0\r\n\r\n"))
        self.daemon.stop()
        self.assertFalse(read_all(slow[2]).endswith(b"\r\n0\r\n\r\n"))

    def test_exports_at_once_share_one_analysis(self):
        self.load()
        curl = ("curl", "-fsS", "--unix-socket", self.daemon.query_socket, f"http://localhost{self.path}")
        with concurrent.futures.ThreadPoolExecutor(10) as pool:
            for result in pool.map(lambda option: run(*curl, option), 15 * ["--compressed", "--no-compressed"]):
                self.assertSameLines(result.stdout, self.answer)
        self.assertEqual(self.daemon.metric("lbrd_cache_misses_total"), 1)

    def test_exports_during_pushes_are_whole_batches_and_never_older(self):
        self.load()
        once = bolt.Fdata(self.answer).branches

        def export(_):
            got = bolt.Fdata(self.daemon.lbrctl("export", "machine").stdout).branches
            [times] = {got[edge].count / each.count for edge, each in once.items() if each.count}
            return times

        with self.daemon.ingest() as ingest, concurrent.futures.ThreadPoolExecutor(3) as pool:
            for stored in range(1, 9):
                exports = pool.map(export, range(3))
                self.assertRegex(ingest.ask(batch(self.program.build_id, self.program.exact.read_bytes())), "^OK")
                self.assertLessEqual(set(exports), {stored, stored + 1})

    def test_the_manual_covers_every_route(self):
        manual = (harness.SOURCE / "man/lbrd-http.7").read_text()
        routes = re.findall(r'\{ "(GET|POST)", "([^"]+)"', (harness.SOURCE / "src/daemon/http/routes.c").read_text())
        documented = re.findall(r"^\.It Li (GET|POST) (\S+)", manual, re.M)
        self.assertEqual(sorted(routes),
                         sorted((method, re.sub("BINARY|NAME", "*", path)) for method, path in documented))


if __name__ == "__main__":
    harness.main()
