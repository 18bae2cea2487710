"""A binary's page says what lbrctl says, and offers only what works."""
import json
import re

from lib import fixtures, harness
from lib.document import Document
from lib.harness import run


class Truth(harness.TestCase):
    def setUp(self):
        self.daemon = self.start_daemon()
        self.program = fixtures.machine()
        self.bolted = self.program.bolted()
        self.original, self.variant = (harness.lbrctl("id", each.elf).text.split()[0]
                                       for each in (self.program, self.bolted))

    def page(self, target):
        """Fetches every download and the first links to code too."""
        response = self.daemon.get(target)
        self.assertEqual(response.status, 200, response.text)
        page = Document(response.text)
        links = page.values("href")
        code = [link for link in links if "/code?" in link]
        for link in [link for link in links if link.startswith("/v1/")] + code[:3]:
            followed = self.daemon.get(link)
            self.assertEqual(followed.status, 200, f"{link}: {followed.body[-300:]}")
        self.assertNotRegex(page.prose, r" --[a-z]")
        return page

    @staticmethod
    def formats(page):
        return set(re.findall(r"/profile\?\S*format=([\w-]+)", " ".join(page.values("href"))))

    def assertAgrees(self, id):
        page = self.page(f"/binaries/{id}")
        self.daemon.lbrctl("export", id, "--summary", self.tmp / "summary")
        summary = json.loads((self.tmp / "summary").read_text())
        self.assertIn(f"Batches used{sum(source['batches'] for source in summary['sources'])}up to", page.text)
        self.assertIn(f"in {summary['functions']} functions", page.text)
        for row in self.daemon.lbrctl("top", id, "-n", 3, "--json").json():
            self.assertIn(f"{row['name']}{row['percent']:.1f}%", page.text)
        self.assertLessEqual({"fdata", "preagg"}, self.formats(page))
        self.assertIn("Heat map", page.text)
        return page

    def test_the_original_has_the_traces_of_its_variants(self):
        self.daemon.lbrctl("push", "--binary", self.bolted.elf, self.bolted.exact)
        self.assertAgrees(self.original)
        self.daemon.lbrctl("add", self.program.elf)
        self.assertIn("Ingest of the BOLTed variant", self.assertAgrees(self.original).text)
        self.assertIn("came from its BOLTed variants", self.page("/binaries").text)
        other = self.program.bolted("-reorder-blocks=reverse")
        self.daemon.lbrctl("push", "--binary", other.elf, other.exact)
        self.assertAgrees(self.original)
        self.daemon.lbrctl("push", "--binary", self.program.elf, self.program.exact)
        self.assertIn("of the original", self.assertAgrees(self.original).text)

    def test_a_fleet_that_runs_only_bolted_code_can_feed_the_compiler(self):
        program = fixtures.machine("gcc", "-g")
        bolted = program.bolted()
        variant = harness.lbrctl("id", bolted.elf).text.split()[0]
        self.daemon.lbrctl("push", "--binary", bolted.elf, bolted.exact)
        self.assertNotIn("llvm", self.formats(self.page(f"/binaries/{variant}")))
        self.daemon.lbrctl("add", program.elf)
        for id in (variant, program.build_id):
            self.assertLessEqual({"llvm", "llvm-text", "gcc", "autofdo"}, self.formats(self.page(f"/binaries/{id}")))

    def test_a_bare_build_id_is_listed_with_its_variant(self):
        bare = self.bolted.build_id
        self.daemon.lbrctl("add", self.bolted.elf)
        self.daemon.lbrctl("push", "--binary-id", bare, self.bolted.exact)
        self.assertEqual([(each["id"], each["name"], each["state"], each["bare_id_batches"])
                          for each in self.daemon.lbrctl("list", "--json", "--since", "1h").json()],
                         [(bare, "machine-bat", "bare id", 0), (self.variant, "machine-bat", "bolted", 1)])
        self.assertIn("(and 1 batch under its bare build-id)", self.daemon.lbrctl("list").text)
        self.assertNotRegex(self.page("/binaries").text, "unnamed|No traces|no file")
        for id in (bare, self.variant, self.original):
            self.assertAgrees(id)

    def test_batches_that_are_left_out_are_not_counted(self):
        address = self.program.exact.read_text().split("\nT ")[1].split()[0]
        self.daemon.lbrctl("push", "--binary", self.program.elf, self.program.exact)
        misses = self.write("misses", f"E cache-misses\nS {address} 5\n")
        self.daemon.lbrctl("push", "--binary", self.program.elf, misses)
        page = self.assertAgrees(self.original)
        self.assertIn("Batches used1up", page.text)
        self.assertIn("Left out: they are of another kind or event", page.text)
        self.assertIn("fdata", self.formats(self.page(f"/binaries/{self.original}?event=cache-misses")))

    def test_traces_of_another_build_do_not_fit(self):
        outside = "".join(f"B {0x7000000 + 16 * n:x} {0x7100000 + 16 * n:x} 10000000 0\n" for n in range(20))
        mix = self.write("mix", self.program.exact.read_text() + outside)
        self.daemon.lbrctl("push", "--binary", self.program.elf, mix)
        page = self.page(f"/binaries/{self.original}")
        self.assertIn("Does not fit", page.text)
        self.assertLess(float(re.search(r"Fit<?([\d.]+)%", page.text)[1]), 10)
        self.assertEqual(self.formats(page), set())

    def test_what_is_offered_can_be_downloaded(self):
        program = fixtures.machine("gcc", "-g")
        traces = [line.split() for line in program.exact.read_text().splitlines() if line[0] == "T"]
        start = re.search(r"(\w+) T _start", run("nm", program.elf).text)[1]
        cases = {
            "all": program.exact.read_text(),
            "branches": "".join(f"B {branch} {target} {count} 0\n" for _, branch, target, _, count, *_ in traces),
            "samples": "".join(f"S {trace[1]} {trace[4]}\n" for trace in traces),
            "no-lines": f"S {start} 5\n",
        }
        for case, records in cases.items():
            self.daemon.lbrctl("push", "--binary", program.elf, "-l", f"case={case}", self.write(case, records))
            for option in ("", "&no-infer=1"):
                page = self.page(f"/binaries/{program.build_id}?label.case={case}{option}")
                self.assertEqual("BOLT advises" in page.text, case in ("all", "branches"))
                if case == "all":
                    self.assertLessEqual({"fdata", "llvm", "gcc", "autofdo", "call-graph"}, self.formats(page))


if __name__ == "__main__":
    harness.main()
