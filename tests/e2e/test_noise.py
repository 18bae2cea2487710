"""diff tells change from noise. The recordings are drawn at random, from fixed seeds, out of known shares."""
import random
import re
from collections import Counter

from lib import fixtures, harness

FUNCTIONS = 40
SHARES = [1 / rank for rank in range(1, FUNCTIONS + 1)]


class Noise(harness.TestCase):
    def setUp(self):
        self.daemon = self.start_daemon()
        self.chance = random.Random(1)
        source = "".join(f"int f{i}(int n) {{ return n * {i + 3}; }}\n" for i in range(FUNCTIONS))
        program = fixtures.build("flat", {"flat.c": source + "int main(void) { return 0; }\n"})
        self.daemon.lbrctl("add", program.elf)
        self.id = program.build_id
        listing = harness.run("objdump", "-d", "--no-show-raw-insn", program.elf).text
        self.runs = [re.search(rf"(?s)(\w+) <f{i}>:.*? (\w+):\tret", listing).groups() for i in range(FUNCTIONS)]
        self.ingest = self.daemon.ingest()
        self.addCleanup(self.ingest.close)

    def draw(self, count, shares=SHARES, variation=0):
        weights = [share * self.chance.lognormvariate(0, variation) for share in shares]
        return Counter(self.chance.choices(range(FUNCTIONS), weights, k=count))

    def send(self, counts, *attributes, stacks=False):
        """A stack has all of its 32 branches in one function, as a tight loop does."""
        records = "".join(f"T 0 {self.runs[i][0]} {self.runs[i][1]} {32 * count}\n" if stacks else
                          f"S {self.runs[i][0]} {count}\n" for i, count in counts.items())
        self.assertRegex(self.ingest.ask(harness.batch(self.id, records, *attributes)), "^OK")

    def diff(self, before, after):
        return self.daemon.get(f"/v1/diff?format=json&limit=0&base.label.{before}&label.{after}").json()

    def changed(self, before="side=a", after="side=b"):
        return [row["name"] for row in self.diff(before, after)["functions"] if row["has_changed"]]

    def count_alarms(self, sizes, **options):
        for pair in range(50):
            for side, size in zip("ab", sizes):
                self.send(self.draw(size, variation=0.03), f"label.run={side}{pair}", **options)
        return sum(self.diff(f"run=a{pair}", f"run=b{pair}")["is_different"] for pair in range(50))

    def test_equal_samples_seldom_differ(self):
        self.assertLessEqual(self.count_alarms((200, 10000)), 2)

    def test_equal_stacks_seldom_differ(self):
        self.assertLessEqual(self.count_alarms((1000, 1000), stacks=True), 2)
        self.assertAlmostEqual(self.diff("run=a0", "run=b0")["after"]["observations"], 1000, delta=100)

    def test_a_share_that_doubles_is_found(self):
        for stacks in (False, True):
            for side, percent in (("a", 2), ("b", 4)):
                shares = [*SHARES[:-1], sum(SHARES[:-1]) * percent / (100 - percent)]
                self.send(self.draw(100000, shares, 0.03), f"label.side={side}{stacks}", stacks=stacks)
            self.assertEqual(self.changed(f"side=a{stacks}", f"side=b{stacks}"), ["f39"])

    def test_repeats_that_agree_show_a_small_change(self):
        for run in range(8):
            self.send({0: 300000, 1: 700000}, "label.side=a", f"label.run=a{run}")
            self.send({0: 320000, 1: 680000}, "label.side=b", f"label.run=b{run}")
        self.assertEqual(self.changed("run=a0", "run=b0"), [])
        self.assertEqual(sorted(self.changed()), ["f0", "f1"])

    def test_windows_that_disagree_hide_a_large_change(self):
        for step in range(1, 21):
            count = 100000 if step % 3 else 600000
            self.daemon.lbrctl("push", "--binary-id", self.id, "--time", f"{step * 5}m", "-l", "side=a", "-l",
                               f"is_busy={count > 100000}", self.write("profile", "".join(
                                   f"S {self.runs[i][0]} {n}\n" for i, n in enumerate((count, 1000000 - count)))))
        self.send({0: 600000, 1: 400000}, "label.side=b")
        self.assertEqual(self.diff("side=a", "side=b")["before"]["repeats"], 16)
        self.assertEqual(self.changed(), [])
        self.assertEqual(sorted(self.changed("is_busy=False", "side=b")), ["f0", "f1"])

    def test_a_job_can_fail_on_a_change(self):
        for side, count in (("a", 2000), ("b", 2050), ("c", 4000)):
            self.send({0: count, 1: 100000 - count}, f"label.side={side}")
        command = "diff", "--base-label", "side=a", "-l"
        self.assertIn("No difference.", self.daemon.lbrctl(*command, "side=b", "--exit-code").text)
        self.assertRegex(self.daemon.lbrctl(*command, "side=c", "--exit-code", status=3).text, r"\+2\.00 \* .* f0\n")
        answer = self.daemon.lbrctl(*command, "side=c", "--exit-code", "--json", status=3).json()
        self.assertTrue(answer["is_different"])
        self.daemon.lbrctl(*command, "side=c")
        self.daemon.lbrctl(*command, "side=c", "--exit-code", "--min-change", "3")
        self.daemon.lbrctl(*command, "side=c", "--exit-code", "--search", "f7", status=3)

    def test_a_search_that_finds_nothing_gives_no_empty_table(self):
        self.send(self.draw(1000))
        text = self.daemon.lbrctl("diff", self.id, self.id, "--search", "absent").text
        self.assertIn("No function with such a name ran.", text)
        self.assertNotIn("FUNCTION", text)

    def test_what_is_inferred_is_not_judged(self):
        self.send(self.draw(1000), "label.side=a", stacks=True)
        self.send(self.draw(1000), "label.side=b", stacks=True)
        self.send(self.draw(1000), "label.side=b")
        command = "diff", "--base-label", "side=a", "-l", "side=b", "--exit-code"
        self.assertIn("Not judged. The two mix", self.daemon.lbrctl(*command, status=1).text)
        self.daemon.lbrctl(*command, "--branches")


if __name__ == "__main__":
    harness.main()
