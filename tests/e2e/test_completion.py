"""The Bash completion offers what lbrctl takes."""
import re

from lib import harness
from lib.harness import lbrctl, run

SCRIPT = """
source "$1"
shift
COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
_lbrctl "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
echo "${COMPREPLY[@]}"
"""


def complete(*words):
    script = harness.SOURCE / "etc/completion/lbrctl"
    return run("bash", "-c", SCRIPT, "bash", script, harness.LBRCTL, *words).text.split()


class Completion(harness.TestCase):
    def test_every_command_and_option_is_offered(self):
        commands = re.findall(r"X\((\w+)\) \\", (harness.SOURCE / "src/ctl/command.h").read_text())
        self.assertEqual(complete(""), commands)
        for command in commands:
            options = re.findall(r"^ +(?:-\w, )?(--[\w-]+)", lbrctl(command, "--help").text, re.M)
            self.assertEqual(complete(command, "--"), options)

    def test_the_value_of_a_global_option_is_no_command(self):
        for before in (["--dir", "top"], ["--dir", "=", "top"], ["--server", "host", ":", "7540"], ["help"]):
            self.assertEqual(complete(*before, "heat"), ["heatmap"])

    def test_values_are_those_that_lbrctl_takes(self):
        for command, option in (("export", "--format"), ("heatmap", "--format"), ("top", "--sort")):
            refusal = lbrctl(command, option, "?", status=2).stderr
            self.assertEqual(complete(command, option, ""), re.search("one of (.*)", refusal)[1].split(", "))
        self.assertEqual(complete("export", "--format", "=", "llvm-p"), ["llvm-profgen"])

    def test_files_are_left_to_bash(self):
        self.assertEqual(complete("export", ""), [])
        self.assertEqual(complete("export", "-o", "--"), [])


if __name__ == "__main__":
    harness.main()
