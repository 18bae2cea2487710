"""The pages and the report, as served and as headless Chromium builds them."""
import socket
from urllib.parse import quote

from lib import fixtures, harness
from lib.document import Document
from lib.harness import run

LABEL = "'\"><script>document.title='owned'</script>&x=%41"
TAGS = set("""a b body br button code datalist details div em footer form h1 h2 h3 head header html i input label main
              meta nav option p path rect section select small span strong style summary svg table tbody td text th
              title tr""".split())


class Pages(harness.TestCase):
    def setUp(self):
        self.port = harness.free_port()
        self.daemon = self.start_daemon(f"[remote]\nquery = 127.0.0.1:{self.port}\n")

    def push(self, program, *options, profile=None):
        self.daemon.lbrctl("push", "--binary", program.elf, *options, profile or program.exact)
        return self.daemon.lbrctl("id", program.elf).text.split()[0]

    def page(self, target, status=200):
        response = self.daemon.get(target)
        self.assertEqual((response.status, response.headers.get_content_type()), (status, "text/html"), target)
        self.assertRegex(response.headers["Content-Security-Policy"], "^default-src 'none'; style-src 'nonce-")
        return self.assertInert(Document(response.text))

    def browse(self, url):
        """The document that Chromium builds. It must not complain of anything, such as a blocked style."""
        result = run("chromium", "--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking",
                     "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
                     "--enable-logging=stderr", f"--user-data-dir={self.tmp}/chromium", "--dump-dom", url,
                     env={"HOME": self.tmp})
        self.assertNotIn(":CONSOLE", result.stderr)
        return self.assertInert(Document(result.text))

    def assertInert(self, document):
        self.assertLessEqual({tag for tag, _ in document.elements}, TAGS)
        names = {name for _, attributes in document.elements for name in attributes}
        self.assertFalse([name for name in names if name.startswith("on") or name in ("src", "style")])
        self.assertTrue(all(link[0] in "/#" and link[:2] != "//" for link in document.values("href")))
        self.assertNotRegex(document.text, r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
        self.assertIn("Times are UTC", document.text)
        return document

    def assertAnchorsExist(self, document):
        self.assertLessEqual({link[1:] for link in document.values("href") if link[0] == "#"} - {""},
                             set(document.values("id")))

    def test_every_link_leads_somewhere(self):
        self.push(fixtures.hostile(), "-l", f"zone={LABEL}")
        self.push(fixtures.machine().bolted())
        waiting, seen = ["/"], {"/"}
        while waiting:
            target = waiting.pop()
            if target.startswith(("/v1/", "/metrics")):
                self.assertEqual(self.daemon.get(target).status, 200, target)
                continue
            document = self.page(target)
            self.assertAnchorsExist(document)
            links = {link.split("#")[0] for link in document.values("href") if link[0] == "/"} - seen
            seen |= links
            waiting += links
        for wanted in ("/code?", "sort=calls", "format=yaml", "format=llvm-profgen", quote(LABEL, safe=""), "/report"):
            self.assertTrue([link for link in seen if wanted in link], wanted)

    def test_markup_stays_text_in_chromium(self):
        id = self.push(fixtures.hostile(), "-l", f"zone={LABEL}")
        site, selection = f"http://127.0.0.1:{self.port}", f"label.zone={quote(LABEL)}"
        self.assertIn("<b>hostile", self.browse(f"{site}/").text)
        document = self.browse(f"{site}/binaries/{id}?{selection}")
        self.assertIn(f"zone={LABEL}", document.text)
        self.assertIn(LABEL, document.values("value"))
        self.assertIn('<img src=x onerror="x">&amp;%s?]0;x', document.text)
        self.assertIn("<script>", self.browse(f"{site}/binaries/{id}/code?function=main").text)

    def test_a_report_needs_nothing_but_itself(self):
        self.push(fixtures.hostile(), "-l", f"zone={LABEL}")
        self.push(fixtures.machine())
        self.daemon.lbrctl("push", "--binary-id", "abcd", self.write("profile", "F 1000 1010 5\n"))
        self.daemon.lbrctl("report", "-o", self.tmp / "report.html")
        self.assertNotIn("hostile", self.daemon.lbrctl("report", "machine").text)
        self.daemon.stop()
        document = self.browse((self.tmp / "report.html").as_uri())
        self.assertEqual({link[0] for link in document.values("href")}, {"#"})
        self.assertAnchorsExist(document)
        for words in (LABEL, "Heat map", "interpret", "% taken", "No profile to show"):
            self.assertIn(words, document.text)

    def test_the_verdict_says_whether_the_profile_will_do(self):
        program = fixtures.machine()
        few = "".join(" ".join([*line.split()[:4], "1\n"]) for line in program.exact.read_text().splitlines()
                      if line[0] == "T")
        self.push(program, "-l", "case=ready")
        self.push(program, "-l", "case=thin", profile=self.write("few", few))
        self.push(program, "-l", "case=other", profile=fixtures.machine("gcc", "-O1").exact)
        self.push(program, "-l", "case=samples", profile=self.write("samples", f"S {few.split()[1]} 5\n"))
        for case, words in (("ready", "Ready for BOLT"), ("thin", "Needs more data"), ("other", "Does not fit"),
                            ("samples", "by samples"), ("none", "no traces in this selection")):
            self.assertIn(words, self.page(f"/binaries/machine?label.case={case}").text)
        self.assertIn("do not fit", self.daemon.lbrctl("export", "-l", "case=other", status=1).stderr)

    def test_views_and_exports_share_their_work(self):
        self.push(fixtures.machine())
        self.page("/binaries/machine")
        self.daemon.lbrctl("top", "--json")
        self.assertSameLines(self.daemon.lbrctl("export").stdout, fixtures.machine().answer(fixtures.machine().exact))
        self.assertEqual(self.daemon.metric("lbrd_exports_reused_total"), 2)

    def test_a_failure_is_a_page_too(self):
        self.assertIn("Nothing here yet", self.page("/").text)
        self.assertIn(LABEL, self.page(f"/binaries/{quote(LABEL, safe='')}", 404).text)
        self.assertIn("<i>", self.page("/?since=%3Ci%3E", 400).text)
        self.push(fixtures.machine())
        self.assertIn("step/2", self.page("/binaries/machine/code?function=step", 409).text)

    def test_the_port_only_reads_and_checks_the_host(self):
        def status(target, method="GET", host=f"localhost:{self.port}"):
            sock = socket.create_connection(("127.0.0.1", self.port))
            return harness.request(sock, target, method, headers={"Host": host}).status

        self.assertEqual((status("/"), status("/metrics")), (200, 200))
        self.assertEqual(status("/", host="pages.example"), 400)
        self.assertEqual((status("/v1/forget?since=1h", "POST"), status("/v1/backup")), (403, 403))


if __name__ == "__main__":
    harness.main()
