"""Traces that a binary could produce, made up from llvm-objdump's listing of all of its code.

A real run reaches a small part of a program, and only what qemu can execute. These reach every
branch and every block, so that perf2bolt can judge all of the analysis. To try any binary:

    python3 tests/e2e/synthetic.py ELF > traces.preagg
"""
import random
import re
import sys
from typing import NamedTuple

from harness import run

LINE = re.compile(r"^ *([0-9a-f]+):\s+(?:(?:rep|repne|notrack|bnd|data16|addr32)\s+)*(\S+)\s*(.*)")
TARGET = re.compile(r"(?:^|, )0x([0-9a-f]+) <")
CALL = re.compile(r"call[lq]?|bl|blr\w*")
RETURN = re.compile(r"ret[lq]?|reta[ab]")
CONDITIONAL = re.compile(r"j(?!mp)\w+|loop\w*|bc?\.\w+|[ct]bn?z")
BARRIER = re.compile(r"l?jmp[lq]?|b|br\w*|ud[12]\w*|udf|hlt|[il]ret\w*|<unknown>|\.\w+")


class Instruction(NamedTuple):
    address: int
    mnemonic: str
    target: int | None


def functions(elf):
    """The instructions between one symbol and the next."""
    listing = run("llvm-objdump-22", "-d", "--no-show-raw-insn", elf).stdout.decode(errors="replace")
    for body in listing.split(">:\n")[1:]:
        lines = filter(None, map(LINE.match, body.splitlines()))
        yield [
            Instruction(int(line[1], 16), line[2], int(target[1], 16) if (target := TARGET.search(line[3])) else None)
            for line in lines
        ]


def run_ends(code):
    """For each address, the branches at which a straight run from there can end."""
    ends, reachable = {}, ()
    for address, mnemonic, _ in reversed(code):
        if BARRIER.fullmatch(mnemonic) or RETURN.fullmatch(mnemonic) or CALL.fullmatch(mnemonic):
            reachable = (address,)
        elif CONDITIONAL.fullmatch(mnemonic):
            reachable = (address, *reachable[:5])
        ends[address] = reachable
    return ends


def traces(elf, seed=1):
    rng = random.Random(seed)
    listing = list(functions(elf))
    ends = {address: reachable for code in listing for address, reachable in run_ends(code).items() if reachable}
    returns = [insn.address for code in listing for insn in code if RETURN.fullmatch(insn.mnemonic)]
    lines = []

    def add(head, start):
        if start in ends:
            lines.append(f"{head} {start:x} {rng.choice(ends[start]):x} {rng.randrange(1000)}\n")

    for code in listing:
        for insn, following in zip(code, code[1:] + code[:1]):
            is_call = CALL.fullmatch(insn.mnemonic)
            is_direct = is_call or CONDITIONAL.fullmatch(insn.mnemonic) or insn.mnemonic in ("jmp", "b")
            if is_direct and insn.target in ends:
                add(f"T {insn.address:x}", insn.target)
                lines.append(f"B {insn.address:x} {insn.target:x} {rng.randrange(9)} {rng.randrange(3)}\n")
            elif is_call:
                lines.append(f"B {insn.address:x} 0 {rng.randrange(9)} 0\n")
            if is_call:
                add(rng.choice((f"R {rng.choice(returns):x}", f"T {rng.choice(returns):x}", "T 0", "r", "f")),
                    following.address)
            elif BARRIER.fullmatch(insn.mnemonic) or RETURN.fullmatch(insn.mnemonic):
                add("F", following.address)
    return "".join(lines)


if __name__ == "__main__":
    sys.stdout.write(traces(sys.argv[1]))
