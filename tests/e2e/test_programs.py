"""The overview of the fleet: lbrctl programs, the front page, the metrics, the alert rules and the log of arrivals."""
import hashlib
import re
import shutil
import time

from lib import fixtures, harness
from lib.document import Document
from lib.harness import batch, run, wait_until

HOUR, DAY = 3600, 86400


class Fleet(harness.TestCase):
    def setUp(self):
        self.daemon = self.start_daemon()
        self.now = int(time.time())
        self.program = fixtures.machine()

    def builds(self, *names):
        """Copies of the program, each with a build-id of its own. A name may begin with a folder."""
        data, old, paths = self.program.elf.read_bytes(), bytes.fromhex(self.program.build_id), []
        for name in names:
            (self.tmp / name).parent.mkdir(exist_ok=True)
            paths.append(self.write(name, data.replace(old, bytes.fromhex(self.id(name)))))
        return paths

    @staticmethod
    def id(name):
        return hashlib.sha1(name.encode()).hexdigest()

    def send(self, batches, want="OK"):
        with self.daemon.ingest() as ingest:
            for one in batches:
                ingest.send(one)
            self.assertEqual({reply.split()[0] for reply in ingest.finish()}, {want})

    def recording(self, name, age=0, *fields, seconds=1, records=None):
        fields += (f"name={name.split('/')[-1]}", f"time={self.now - age}", f"cpu={int(seconds * 1e9)}")
        return batch(self.id(name), records or self.program.exact.read_bytes(), *fields)

    def programs(self, *options, until=lambda programs: True):
        """By name, once every profile is checked."""
        def settled():
            programs = {each["name"]: each for each in self.daemon.lbrctl("programs", "--json", *options).json()}
            return all(each["profile"] != "unchecked" for each in programs.values()) and until(programs) and programs

        return wait_until(settled, "the overview")

    def page(self, target):
        response = self.daemon.get(target)
        self.assertEqual(response.status, 200, response.text)
        return Document(response.text)

    @staticmethod
    def findings(programs):
        return {(name, finding["kind"]) for name, each in programs.items() for finding in each["findings"]}

    def simulate_week(self, step=12 * HOUR):
        names = ["checkout", "indexer", "billing", "gateway", *(f"service-{n:02}" for n in range(46))]
        *whole, stripped = self.builds("new/checkout", *names[:3], *names[4:], "gateway")
        run("strip", stripped)
        self.daemon.lbrctl("add", *whole, stripped)
        records = self.program.exact.read_bytes()
        for age in range(7 * DAY - step, -1, -step):
            rolled_out = max(0, 0.8 - age / (3 * DAY))
            batches = [self.recording("new/checkout", age, seconds=600 * rolled_out)] if rolled_out else []
            for rank, name in enumerate(names):
                if name != "indexer" or age >= 3 * DAY:
                    seconds = 600 / (rank + 1) * (1 - rolled_out * (name == "checkout"))
                    batches.append(self.recording(name, age, "kept=1000", seconds=seconds, records=records))
            self.send(batches)
        self.send([self.recording("billing", 0, "label.zone=west", records="B 10 20 many 0\n")], "ERROR")

    def test_the_front_page_shows_what_happened_in_a_week(self):
        self.simulate_week()
        wanted = {("checkout", "roll-out"), ("indexer", "stalled"), ("billing", "refused"), ("gateway", "missing-file")}
        programs = self.programs(until=lambda programs: programs.get("billing", {}).get("refusals"))
        self.assertEqual((len(programs), self.findings(programs)), (50, wanted))
        self.assertAlmostEqual(sum(each["cpu_percent"] for each in programs.values()), 100)
        self.assertAlmostEqual(programs["checkout"]["cpu_percent"] / programs["billing"]["cpu_percent"], 3, 3)
        self.assertEqual([programs[name]["live_builds"] for name in ("checkout", "indexer", "billing")], [2, 0, 1])
        steps = {"checkout": "export", "indexer": "check-agents", "billing": "mend-sender", "gateway": "upload"}
        self.assertEqual({name: programs[name]["next_step"]["kind"] for name in steps}, steps)
        page = self.page("/")
        for words in (f"Roll-outcheckoutThe build {self.id('new/checkout')[:12]} appeared 2 days ago",
                      "StalledindexerNo profile has come in for 3 days", "Refusedbillinglbrd refused 1 request",
                      "line 2", f"Missing filegatewayThe build {self.id('gateway')[:12]} is stripped"):
            self.assertIn(words, page.text)
        self.assertNotRegex(page.prose, r" --?[a-z]|\b1 \w+s\b")
        for name in ("checkout", "gateway"):
            self.assertIn(f"/programs/{name}", page.values("href"))
            self.assertIn(f"/binaries/{self.id(name)}", self.page(f"/programs/{name}").values("href"))
        self.assertRegex(self.daemon.lbrctl("programs").text,
                         r"\nindexer +0% +0 of 1 +0 +3 days +- +branches +Ready for BOLT")
        self.assertIn(self.id("new/checkout"), programs["checkout"]["next_step"]["command"])
        self.daemon.lbrctl(*programs["checkout"]["next_step"]["command"].split()[1:], cwd=self.tmp)

    def test_the_verdict_is_the_export_s(self):
        few = "".join(" ".join([*line.split()[:4], "1\n"]) for line in self.program.exact.read_text().splitlines()
                      if line[0] == "T")
        self.daemon.lbrctl("add", *self.builds("thin", "other", "idle"))
        self.send([self.recording("thin", records=few), self.recording("absent"),
                   self.recording("other", records=fixtures.machine("gcc", "-O1").exact.read_bytes())])
        programs = self.programs()
        self.assertEqual({name: each["profile"] for name, each in programs.items()},
                         {"thin": "thin", "other": "misfit", "idle": "none", "absent": "no-file"})
        self.assertIn(f"needs about {programs['thin']['times_more']:.1f} times",
                      self.daemon.lbrctl("export", "thin").stderr)
        self.send([self.recording("thin", 0, "label.zone=west")])
        self.daemon.lbrctl("add", *self.builds("absent"))
        self.programs(until=lambda programs: programs["thin"]["is_ready"] and programs["absent"]["is_ready"])
        self.assertEqual({name: each["profile"] for name, each in self.programs("-l", "zone!=west").items()},
                         {"thin": "thin", "other": "misfit", "absent": "ready"})

    def test_variants_and_other_names_belong_to_their_program(self):
        bolted = self.program.bolted()
        self.daemon.lbrctl("add", self.program.elf, bolted.elf, *self.builds("a/app.unstripped", "b/app"))
        self.daemon.lbrctl("add", "--program", "web", *self.builds("c/app"))
        self.daemon.lbrctl("push", "--binary-id", bolted.build_id, bolted.exact)
        self.send([self.recording("a/app.unstripped", 0, "name=app"), self.recording("b/app"), self.recording("c/app")])
        programs = self.programs()
        self.assertEqual({name: (each["live_builds"], each["live_variants"], each["missing_files"])
                          for name, each in programs.items()},
                         {"machine": (1, 1, 0), "app": (2, 0, 0), "web": (1, 0, 0)})
        self.assertEqual(programs["machine"]["builds"][0]["id"], self.program.build_id)
        self.assertTrue(programs["machine"]["is_ready"])
        self.assertIn("run BOLT on the original", programs["machine"]["next_step"]["text"])

    def test_losses_reach_the_metrics(self):
        name = 'a"b\\c<i>'
        self.daemon.lbrctl("add", *self.builds(name))
        self.send([self.recording(name, 0, "kept=750", "lost.file-changed=200", "lost.odd=50"),
                   b"BEGIN name=gone lost.file-missing=500\nEND\n", b"BEGIN lost.kernel=500\nEND\n"])
        programs = self.programs()
        self.assertEqual(self.findings(programs), {(name, "lossy"), ("gone", "lossy")})
        self.assertEqual(programs[name]["samples"],
                         {"kept": 750, "lost": 250, "lost_percent": 25, "reasons": {"file-changed": 200, "odd": 50}})
        self.assertIn(f"{name}Hosts lost 25.0% of its samples; the main reason: the file was replaced",
                      self.page("/").text)
        self.assertIn("100%", self.page("/programs/gone").text)
        self.assertEqual(self.daemon.metric(r'lbrd_program_lost_samples{program="a\"b\\c<i>"}'), 250)
        self.assertEqual(self.daemon.metric("lbrd_program_last_profile_timestamp_seconds"), self.now)
        metrics = self.daemon.get("/metrics").text
        run("promtool", "check", "metrics", input=metrics)
        for metric in re.findall(r"lbrd_\w+", (harness.SOURCE / "etc/alerts.yml").read_text()):
            self.assertIn(f"\n{metric}{{", metrics)

    def test_the_alerts_fire(self):
        shutil.copy(harness.SOURCE / "etc/alerts.yml", self.tmp)
        run("promtool", "test", "rules", shutil.copy(harness.SOURCE / "tests/e2e/lib/alerts-test.yml", self.tmp))

    def test_series_are_bounded_and_keep_the_stalled(self):
        self.send([self.recording(f"p{n}", 2 * DAY * (n == 7), records="B 1 2 3 0\n") for n in range(520)])
        self.daemon.lbrctl("programs")
        wait_until(lambda: self.daemon.metric("lbrd_programs") == 520)
        self.assertEqual(self.daemon.metric("lbrd_programs_omitted"), 20)
        self.assertEqual(self.daemon.get("/metrics").text.count("\nlbrd_program_live_builds{"), 500)
        self.assertEqual(self.daemon.metric('lbrd_program_live_builds{program="p7"}'), 0)
        self.assertIn("And 320 more", self.page("/").text)

    def test_arrivals_and_refusals_survive_a_restart(self):
        self.send([self.recording("app", 0, "label.zone=west")])
        self.send([self.recording("app", records="<b>\n"), b"BEGIN\nEND\n"], "ERROR")
        self.daemon.restart()
        log = self.daemon.get("/v1/arrivals").json()
        self.assertEqual([(each["program"], each["labels"]) for each in log["accepted"]], [("app", {"zone": "west"})])
        self.assertEqual({each["program"] for each in log["refused"]}, {"app", None})
        text = self.page("/arrivals").text
        for each in log["refused"]:
            self.assertIn(f"Refused: {each['reason']}", text)
            self.assertIn(each["time"][:16].replace("T", " "), text)
        self.assertIn("Nothing was refused", self.page("/arrivals?label.zone=west").text)

    def test_a_fleet_that_has_stopped_looks_stopped(self):
        self.send([self.recording("app", age) for age in range(3 * DAY, 4 * DAY, 4 * HOUR)])
        self.assertIn("Age of the newest profile3 days", self.page("/").text)
        for target in ("/", "/programs/app", "/binaries", f"/binaries/{self.id('app')}"):
            chart = re.search(r"<svg class='chart'.*?viewBox='0 0 (\d+).*?</svg>", self.daemon.get(target).text)
            self.assertLess(max(map(int, re.findall(r"<rect x='(\d+)", chart[0]))) / int(chart[1]), 0.6, target)

    def test_a_retired_program_has_its_builds_and_an_empty_chart(self):
        self.daemon.lbrctl("add", *self.builds("a/app", "b/app"))
        self.send([self.recording("a/app", 90 * DAY), self.recording("b/app", 30 * DAY)])
        self.assertEqual(self.programs()["app"]["all_builds"], 2)
        self.assertIn(" 0 of 2 ", self.daemon.lbrctl("programs").text)
        self.assertIn("nothing was recorded in this time", self.page("/programs/app").text)

    def test_the_start_of_a_selection_makes_no_roll_out_and_no_build_newer(self):
        self.daemon.lbrctl("add", *self.builds("a/pair", "b/pair", "a/heir", "b/heir"))
        self.send([self.recording(name, age) for name, age in (
            ("a/pair", 90 * DAY), ("b/pair", 60 * DAY), ("b/pair", 2 * HOUR), ("a/pair", HOUR),
            ("a/heir", 30 * DAY), ("b/heir", HOUR))])
        for options in ((), ("--since", "6h"), ("--since", "400d")):
            programs = self.programs(*options)
            self.assertEqual(self.findings(programs), set(), options)
            self.assertEqual(programs["pair"]["builds"][0]["id"], self.id("b/pair"))

    def test_the_status_keeps_names_and_values_apart(self):
        self.assertRegex(self.daemon.lbrctl("status").text, r"\n  batch_memory_bytes +\d+\n")


if __name__ == "__main__":
    harness.main()
