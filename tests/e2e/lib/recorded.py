"""Small programs to record, and what tests of recordings share."""
import re

from lib import fixtures
from lib.harness import run
from lib.perfdata import IP, PERIOD, TID, TIME, Event

PLAIN = Event("cpu-clock", IP | TID | TIME | PERIOD)
BIAS, OTHER_BIAS = 0x555555400000, 0x7F0000200000

TINY = """
    .text
    .globl main, leaf
    .type main, @function
main:
call_leaf: call leaf
after_call: test %eax, %eax
jump_back: jne main
load: mov counter(%rip), %eax
    ret
    .size main, . - main
    .type leaf, @function
leaf: xor %eax, %eax
leave_leaf: ret
    .size leaf, . - leaf
    .bss
    .type counter, @object
    .globl counter
counter: .zero 65536
    .size counter, . - counter
    .section .note.GNU-stack, "", @progbits
"""


def can_record():
    return run("perf", "record", "-q", "-e", "cpu-clock:u", "-o", "-", "true", status=None).returncode == 0


def forks():
    return fixtures.build("forks", [fixtures.PROGRAMS / "forks.c"]).elf


def counted(summary, reason):
    return sum(int(count) for count in re.findall(rf"(\d+) \w+ (?:lost: |left out: )?{reason}", summary))


class Tiny:
    """TINY, linked; its labels are attributes."""

    def __init__(self, *flags):
        program = fixtures.build("tiny", {"tiny.s": TINY}, "gcc", *flags)
        self.elf, self.build_id = program.elf, program.build_id
        for address, _, name in re.findall(r"^(\w+) (\w) (\w+)$", run("nm", self.elf).text, re.M):
            setattr(self, name, int(address, 16))

    def loop(self, bias=BIAS):
        """One turn of main's loop, newest branch first."""
        pairs = [(self.jump_back, self.main), (self.leave_leaf, self.after_call), (self.call_leaf, self.leaf)]
        return [(bias + source, bias + target) for source, target in pairs]

    def turns(self, count):
        """The records for that many of loop()."""
        return {f"T {self.call_leaf:x} {self.leaf:x} {self.leave_leaf:x} {count}",
                f"T {self.leave_leaf:x} {self.after_call:x} {self.jump_back:x} {count}",
                f"B {self.jump_back:x} {self.main:x} {count} 0"}
