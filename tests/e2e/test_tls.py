"""TCP ports on loopback: certificates, rights, and what is refused."""
import contextlib
import datetime
import signal
import socket
import ssl
from pathlib import Path

from lib import fixtures, harness
from lib.harness import LBRD, Ingest, batch, lbrctl, run

SERVER_NAMES = "subjectAltName=DNS:localhost"
MANY_RECORDS = "".join(f"B {0x7f0000000000 + n:x} {0x7f1000000000 + n:x} 1000000 0\n" for n in range(100000))

AUTHORITY = """
[ca]
default_ca = here
[here]
database = {0}.index
certificate = {0}.pem
private_key = {0}.key
new_certs_dir = .
rand_serial = yes
unique_subject = no
default_md = default
default_days = 2
default_crl_days = 2
copy_extensions = copy
preserve = yes
policy = any
[any]
organizationalUnitName = optional
commonName = supplied
"""


def make_certificates(folder):
    def openssl(*args):
        run("openssl", *args, cwd=folder)

    def request(name, subject, *options):
        openssl("req", "-newkey", "ed25519", "-nodes", "-keyout", f"{name}.key", "-subj", subject, *options)

    def issue(name, subject, authority="ca", extension="extendedKeyUsage=clientAuth", dates=()):
        request(name, subject, "-addext", extension, "-out", "request")
        openssl("ca", "-batch", "-config", f"{authority}.conf", "-in", "request", "-out", f"{name}.pem", *dates)

    folder.mkdir()
    for name in ("ca", "other-ca"):
        request(name, "/CN=authority", "-x509", "-days", "2", "-out", f"{name}.pem")
        (folder / f"{name}.conf").write_text(AUTHORITY.format(name))
        (folder / f"{name}.index").touch()
    both = "/OU=lbrd-agent/OU=lbrd-reader/CN=builder"
    issue("server", "/CN=server", extension=SERVER_NAMES)
    issue("unnamed-server", "/CN=localhost", extension="extendedKeyUsage=serverAuth")
    issue("agent", "/OU=lbrd-agent/CN=host")
    issue("reader", "/OU=lbrd-reader/CN=person")
    issue("lookalike", "/OU=lbrd-agents/OU=lbrd/CN=lbrd-reader")
    issue("both", both)
    issue("revoked", both)
    issue("foreign", both, "other-ca")
    issue("expired", both, dates=("-startdate", "20200101000000Z", "-enddate", "20200102000000Z"))
    openssl("ca", "-config", "ca.conf", "-revoke", "revoked.pem")
    openssl("ca", "-config", "ca.conf", "-gencrl", "-out", "crl.pem")


def two_free_ports():
    while True:
        port = harness.free_port()
        try:
            socket.create_server(("127.0.0.1", port + 1)).close()
            return port
        except (OSError, OverflowError):
            pass


class Remote(harness.TestCase):
    def setUp(self):
        self.files = fixtures.cached("certificates", [Path(__file__), datetime.date.today()], make_certificates)
        self.port = two_free_ports()
        self.ports = f"[remote]\ningest = 127.0.0.1:{self.port}\nquery = 127.0.0.1:{self.port + 1}\n"
        self.program = fixtures.machine()

    def tls(self, server="server"):
        files = self.files
        return f"certificate = {files}/{server}.pem\nkey = {files}/{server}.key\nclient_ca = {files}/ca.pem\n"

    def lbrctl(self, who, *args, host="localhost", ca="ca", **options):
        identity = ("--tls-cert", self.files / f"{who}.pem", "--tls-key", self.files / f"{who}.key") if who else ()
        return lbrctl("--server", f"{host}:{self.port}", "--tls-ca", self.files / f"{ca}.pem", *identity, *args,
                      **options)

    def context(self, who):
        context = ssl.create_default_context(cafile=self.files / "ca.pem")
        if who:
            context.load_cert_chain(self.files / f"{who}.pem", self.files / f"{who}.key")
        return context

    def connect(self, who, port):
        sock = socket.create_connection(("127.0.0.1", port), harness.TIMEOUT_S)
        return self.enterContext(self.context(who).wrap_socket(sock, server_hostname="localhost"))

    def test_an_agent_pushes_and_a_reader_exports(self):
        daemon = self.start_daemon(self.ports + self.tls())
        files, answer = self.files, self.program.answer(self.program.exact)
        lbrctl("push", "--binary", self.program.elf, self.program.exact,
               env={"LBRD_SERVER": f"localhost:{self.port}", "LBRD_TLS_CERT": files / "agent.pem",
                    "LBRD_TLS_KEY": files / "agent.key", "LBRD_TLS_CA": files / "ca.pem"})
        for who in ("reader", "both"):
            self.assertSameLines(self.lbrctl(who, "export", self.program.elf).stdout, answer)
        curl = run("curl", "-fsS", "--noproxy", "*", "--cacert", files / "ca.pem", "--cert", files / "reader.pem",
                   "--key", files / "reader.key", f"https://localhost:{self.port + 1}/v1/binaries/machine/profile")
        self.assertSameLines(curl.stdout, answer)
        self.assertEqual(harness.request(self.connect("both", self.port + 1), "/v1/forget", "POST").status, 403)
        self.assertEqual(daemon.metric("lbrd_remote_connections_refused_total"), 0)
        unknown = self.lbrctl("reader", "export", fixtures.shapes().elf, status=1)
        self.assertIn("has no traces", unknown.stderr)
        self.assertEqual(len(self.lbrctl("reader", "list", "--json").json()), 1)

    def test_much_data_passes_both_ways(self):
        self.start_daemon(self.ports + self.tls())
        self.lbrctl("agent", "push", "--binary-id", "abcd", "-", input=MANY_RECORDS)
        for _ in range(2):
            self.assertSameLines(self.lbrctl("reader", "export", "abcd", "--format", "preagg").stdout, MANY_RECORDS)
        for version in ("--http1.1", "--http1.0"):
            plain = run("curl", "-fsS", version, "--no-alpn", "--noproxy", "*", "--cacert", "ca.pem",
                        "--cert", "reader.pem", "--key", "reader.key",
                        f"https://localhost:{self.port + 1}/v1/binaries/abcd/profile?format=preagg", cwd=self.files)
            self.assertSameLines(plain.stdout, MANY_RECORDS)
        self.assertIn("No space", self.lbrctl("reader", "export", "--format=preagg", "-o/dev/full", status=1).stderr)

    def test_a_plain_stream_is_answered_after_its_end(self):
        self.start_daemon(self.ports + self.tls())
        address = f"OPENSSL:localhost:{self.port},pf=ip4,cafile=ca.pem,cert=agent.pem,key=agent.key"
        reply = run("socat", "-t", "60", "-", address, input="B abcd:1 abcd:2 3 0\n", cwd=self.files)
        self.assertRegex(reply.text, "^OK")

    def test_bad_certificates_are_refused_before_anything_is_read(self):
        daemon = self.start_daemon(self.ports + self.tls() + f"crl = {self.files}/crl.pem\n")
        strangers = [None, "foreign", "expired", "revoked", "lookalike", "server"]
        for who in (*strangers, "reader"):
            with self.subTest(who), self.assertRaisesRegex(ssl.SSLError, "alert"):
                sock = self.connect(who, self.port)
                sock.sendall(batch("abcd", "B 1 2 3 0\n"))
                sock.recv(1)
        for who in (*strangers, "agent"):
            self.assertIn("does not accept our certificate", self.lbrctl(who, "status", status=1).stderr)
        with socket.create_connection(("127.0.0.1", self.port + 1)) as plain:
            plain.sendall(b"GET /healthz HTTP/1.1\r\n\r\n")
            self.assertNotIn(b"HTTP", plain.recv(100))
        self.assertEqual(daemon.metric("lbrd_http_requests_total"), 1)
        self.assertEqual(daemon.metric("lbrd_ingest_bytes_total"), 0)
        daemon.await_metric("lbrd_remote_connections_refused_total", 15)
        self.assertRegex(daemon.log(), "(?s)has expired.*does not have OU=lbrd-agent")

    def test_the_server_is_verified_and_its_certificate_can_be_renewed(self):
        daemon = self.start_daemon(self.ports + self.tls("unnamed-server"))
        self.assertIn("hostname mismatch", self.lbrctl("reader", "status", status=1).stderr)
        for config, counter in ((self.tls(), "reloads"), (self.tls("missing"), "reloads_failed")):
            daemon.configure(self.ports + config)
            daemon.signal(signal.SIGHUP)
            daemon.await_metric(f"lbrd_{counter}_total", 1)
            self.lbrctl("reader", "status")
        self.assertIn("IP address mismatch", self.lbrctl("reader", "status", host="127.0.0.1", status=1).stderr)
        self.assertIn("not accepted", self.lbrctl("reader", "status", ca="other-ca", status=1).stderr)

    def test_readers_leave_no_connection_behind(self):
        daemon = self.start_daemon(self.ports + self.tls())
        for _ in range(10):
            self.lbrctl("reader", "status")
            self.lbrctl("agent", "status", status=1)
            self.connect("reader", self.port + 1).close()
            socket.create_connection(("127.0.0.1", self.port + 1)).close()
        harness.wait_until(lambda: daemon.metric("lbrd_remote_connections") == 0)
        self.assertEqual(daemon.metric("lbrd_remote_connections_refused_total"), 10)

    def ask_at_once(self, request, half_close=False):
        """Sends the handshake's last message, the request and perhaps TLS's end of input in one write."""
        incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        tls = self.context("reader").wrap_bio(incoming, outgoing, server_hostname="localhost")
        sock = self.enterContext(socket.create_connection(("127.0.0.1", self.port + 1), harness.TIMEOUT_S))
        while True:
            with contextlib.suppress(ssl.SSLWantReadError):
                tls.do_handshake()
                break
            sock.sendall(outgoing.read())
            self.assertTrue(incoming.write(sock.recv(65536)), "lbrd hung up")
        tls.write(request)
        if half_close:
            self.assertRaises(ssl.SSLWantReadError, tls.unwrap)
        sock.sendall(outgoing.read())
        while data := sock.recv(65536):
            incoming.write(data)
        reply = b""
        with contextlib.suppress(ssl.SSLWantReadError, ssl.SSLZeroReturnError):
            while data := tls.read(65536):
                reply += data
        return reply

    def test_a_request_that_comes_with_the_end_of_the_handshake_is_answered(self):
        self.start_daemon(self.ports + self.tls() + "[query]\ntimeout = 3s\n")
        self.assertRegex(self.ask_at_once(b"GET /healthz HTTP/1.1\r\n\r\n"), b"^HTTP/1.1 200")

    def test_a_client_that_has_ended_its_input_gets_the_whole_reply(self):
        daemon = self.start_daemon(self.ports + self.tls() + "[query]\ntimeout = 1h\n")
        self.lbrctl("agent", "push", "--binary-id", "abcd", "-", input=MANY_RECORDS)
        export = b"GET /v1/binaries/abcd/profile?format=preagg HTTP/1.0\r\n\r\n"
        address = f"OPENSSL:localhost:{self.port + 1},pf=ip4,cafile=ca.pem,cert=reader.pem,key=reader.key"
        for reply in (run("socat", "-t", "60", "-", address, input=export, cwd=self.files).stdout,
                      self.ask_at_once(export, half_close=True)):
            self.assertSameLines(reply.partition(b"\r\n\r\n")[2], MANY_RECORDS)
        for request, status in ((b"GET /healthz HTTP/1.1\r\n\r\n", b"200"),
                                (b"GET /healthz HTTP/1.1\r\nX: " + b"x" * 30000 + b"\r\n\r\n", b"200"),
                                (b"GET /v2 HTTP/1.0\r\n\r\n", b"404"), (b"BEGIN binary=abcd\n", b"400")):
            with self.subTest(request[:30]):
                self.assertEqual(self.ask_at_once(request, half_close=True)[9:12], status)
        harness.wait_until(lambda: daemon.metric("lbrd_remote_connections") == 0)

    def test_loopback_needs_no_tls(self):
        daemon = self.start_daemon(self.ports)
        server = ("--server", f"127.0.0.1:{self.port}")
        lbrctl(*server, "push", "--binary", self.program.elf, self.program.exact)
        self.assertSameLines(lbrctl(*server, "export").stdout, self.program.answer(self.program.exact))
        rebound = {"Host": "pages.example"}
        sock = socket.create_connection(("127.0.0.1", self.port + 1))
        self.assertEqual(harness.request(sock, "/healthz", headers=rebound).status, 400)
        self.assertEqual(daemon.get("/healthz", headers=rebound).status, 200)
        lbrctl(*server, "--dir", daemon.dir, "status", status=2)

    def test_connections_are_limited(self):
        self.start_daemon(self.ports + "max_connections = 2\n")
        first, second, third = (self.enterContext(Ingest(socket.create_connection(("127.0.0.1", self.port))))
                                for _ in range(3))
        self.assertEqual([first.ask("HAVE abcd\n"), second.ask("HAVE abcd\n"), third.reply()], ["OK no", "OK no", ""])
        self.assertEqual(lbrctl("--server", f"127.0.0.1:{self.port}", "list", "--json").json(), [])

    def test_a_client_takes_a_senders_place_only_after_its_handshake(self):
        daemon = self.start_daemon(self.ports + self.tls() + "[ingest]\nmax_connections = 1\n")
        with socket.create_connection(("127.0.0.1", self.port)):
            daemon.await_metric("lbrd_remote_connections", 1)
            with daemon.ingest() as local:
                self.assertEqual(local.ask("HAVE abcd\n"), "OK no")
                with Ingest(self.connect("agent", self.port)) as agent:
                    self.assertRegex(agent.ask("HAVE abcd\n"), "^RETRY .*max_connections")
        harness.wait_until(lambda: daemon.metric("lbrd_remote_connections") == 0)

    def test_a_handshake_that_never_ends_is_cut_off(self):
        daemon = self.start_daemon(self.ports + self.tls())
        with socket.create_connection(("127.0.0.1", self.port), harness.TIMEOUT_S) as silent:
            self.assertEqual(silent.recv(1), b"")
        self.assertIn("handshake took too long", daemon.log())

    def test_input_that_tls_has_read_ahead_is_answered_in_order(self):
        daemon = self.start_daemon(self.ports + self.tls())
        with Ingest(self.connect("agent", self.port)) as agent:
            agent.send(b"".join(batch("abcd", "B 1 2 3 0\n" * (n % 40 + 1)) for n in range(3000)))
            for n in range(3000):
                self.assertEqual(agent.reply(), f"OK stored {n % 40 + 1} records")
            agent.send("BEGIN binary=abcd\n")
            daemon.await_metric("lbrd_batches_open", 1)
            daemon.signal(signal.SIGTERM)
            self.assertRegex(agent.reply(), "^RETRY .*stopping")

    def test_unsafe_settings_are_errors(self):
        for settings, words in [
            ("ingest = 0.0.0.0\n", "needs TLS"),
            ("query = [::]:7541\n", "needs TLS"),
            ("query = lbrd.example\n", "not an IP address"),
            ("query = 127.0.0.1:99999\n", "HOST:PORT"),
            (f"query = 0.0.0.0\ncertificate = {self.files}/server.pem\n", "client_ca"),
            (self.tls().replace("server.key", "agent.key"), "key"),
            (self.tls() + "push_unit =\n", "empty"),
        ]:
            config = self.write("lbrd.conf", "[remote]\n" + settings)
            self.assertIn(words, run(LBRD, "-c", config, "--check-config", status=1).stderr)
        run(LBRD, "-c", self.write("lbrd.conf", "[remote]\ningest = 0.0.0.0\n" + self.tls()), "--check-config")


if __name__ == "__main__":
    harness.main()
