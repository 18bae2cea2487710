"""The lists in docs/architecture.md of what to change, against the files that a past addition changed."""
import re

from lib import harness
from lib.harness import SOURCE


class WhereToAddThings(harness.TestCase):
    def check(self, subject, name, pattern):
        """The subject's row must name each file of the product that matches the pattern."""
        row = re.search(rf"^\| {subject} \|.*", (SOURCE / "docs/architecture.md").read_text(), re.M)[0]
        files = [*SOURCE.glob("src/**/*.[ch]"), *SOURCE.glob("etc/completion/*")]
        changed = {path.name.replace(name, "NAME") for path in files if re.search(pattern, path.read_text())}
        self.assertGreater(len(changed), 2)
        self.assertEqual(changed - set(re.findall(r"([\w.]+)`", row)), set())

    def test_an_output_format(self):
        self.check("an output format", "call_graph", r"X\(call_graph\)|format_call_graph|echo .*call-graph")

    def test_an_architecture(self):
        self.check("an architecture", "aarch64", r"arch_aarch64|aarch64_emulate")


if __name__ == "__main__":
    harness.main()
