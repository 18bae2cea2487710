"""The emulators, against qemu: from the registers before any step of a run, no outcome may be wrong."""
import random
import re

from lib import fixtures, harness
from lib.harness import BUILD, run

CASES = 400
VALUES = (0, 1, 2, 7, 0x7F, 0x80, 0xFF, 0x8000, 2**31 - 1, 2**31, 2**32 - 1, 2**32, 2**63, 2**64 - 1, 2**64 - 2)


class X86:
    compiler, qemu, syntax = "gcc", "qemu-x86_64", ".intel_syntax noprefix"
    # In perf's order, which has the instruction pointer at 8 and the segments at 10 to 15.
    dumped = "RAX RBX RCX RDX RSI RDI RBP RSP RIP RFL R8 R9 R10 R11 R12 R13 R14 R15".split()
    mask, counter = 0xFF03FF, "RIP"
    registers = ("rax eax ax al", "rbx ebx bx bl", "rcx ecx cx cl", "rsi esi si sil", "r9 r9d r9w r9b")
    conditions = "o no b ae e ne be a s ns l ge le g".split()
    end = "mov eax, 60; xor edi, edi; syscall"

    def load(self, values):
        return [f"movabs {names.split()[0]}, {value}" for names, value in zip(self.registers, values)]

    def step(self, chance):
        def register(size):
            return chance.choice(self.registers).split()[size]

        size, wide = chance.randrange(4), chance.randrange(2)
        a, b, x, y = register(size), register(size), register(wide), register(wide)
        basic = chance.choice("add or adc sbb and sub xor cmp test mov".split())
        shift, number = chance.choice("shl shr sar rol".split()), chance.choice((0, 1, 5, 31, 127, -1, -128))
        return chance.choice((
            f"{basic} {a}, {b}", f"{basic} {a}, {b}", f"{basic} {a}, {number}", f"{basic} {x}, 0x12345",
            f"{basic} {a}, [rip + constants + 3]", f"{basic} {a}, [rsp]", f"{basic} [rsp], {a}", f"{basic} ah, bl",
            f"{basic} cl, bh", f"{shift} {a}, {number & 31}", f"{shift} {a}, cl", f"imul {x}, {y}",
            f"imul {x}, {y}, {number}", f"{chance.choice('inc dec neg not'.split())} {a}", f"bt {x}, {y}",
            f"bt {x}, {number & 63}", f"lea {x}, [{register(0)} + 4 * {register(0)} + {number}]", "cdqe", "cwde",
            f"mov{chance.choice('sz')}x {x}, {register(chance.choice((2, 3)))}", f"movsxd rax, {register(1)}",
            f"cmov{chance.choice(self.conditions)} {x}, {y}", f"set{chance.choice(self.conditions)} {register(3)}",
            f"push {register(0)}; pop {register(0)}", "pxor xmm0, xmm1", "movq rax, xmm0", f"xchg {a}, {b}", "nop"))

    def branch(self, chance):
        return f"j{chance.choice(self.conditions)}"


class AArch64:
    compiler, qemu, syntax = fixtures.AARCH64_GCC, "qemu-aarch64", ""
    dumped = [f"X{number:02}" for number in range(31)] + ["SP", "PC"]
    mask, counter = 2**33 - 1, "PC"
    registers = range(5)
    conditions = "eq ne cs cc mi pl vs vc hi ls ge lt gt le".split()
    end = "mov x8, 93; mov x0, 0; svc 0"

    def load(self, values):
        return [f"mov{'k' if shift else 'z'} x{number}, {value >> shift & 0xFFFF}, lsl {shift}"
                for number, value in zip(self.registers, values) for shift in range(0, 64, 16)] + ["cmp x0, x1"]

    def step(self, chance):
        letter = chance.choice("wx")
        a, b, c = (f"{letter}{chance.choice(self.registers)}" for _ in range(3))
        addition = chance.choice("add adds sub subs".split())
        logic, condition = chance.choice("and ands orr eor".split()), chance.choice(self.conditions)
        shift, amount = chance.choice("lsl lsr asr".split()), chance.choice((0, 1, 7, 31))
        return chance.choice((
            f"{addition} {a}, {b}, {c}, {shift} {amount}", f"{addition} {a}, {b}, {chance.choice((1, 255, 4096))}",
            f"{addition} {a}, {b}, w{c[1:]}, {chance.choice('su')}xt{chance.choice('bhw')} {amount % 4}",
            f"{chance.choice((logic, 'bic', 'bics', 'orn', 'eon'))} {a}, {b}, {c}, {shift} {amount}",
            f"{logic} {a}, {b}, {chance.choice((1, 0xFF, 0xFF0, -2, -256))}", f"cmp {a}, {b}", f"cmn {a}, 1",
            f"{shift} {a}, {b}, {amount}", f"{shift} {a}, {b}, {c}", f"mov{chance.choice('knz')} {a}, 128, lsl 16",
            f"{chance.choice('ubfx sbfx ubfiz sbfiz bfi'.split())} {a}, {b}, {amount % 16}, 8", f"neg {a}, {b}",
            f"ccm{chance.choice('np')} {a}, {chance.choice((b, 1))}, {chance.randrange(16)}, {condition}",
            f"cs{chance.choice('el inc inv neg'.split())} {a}, {b}, {c}, {condition}", f"cset {a}, {condition}",
            f"mul {a}, {b}, {c}", f"adcs {a}, {b}, {c}", f"ldr {a}, [sp]", f"str {a}, [sp]", "ldp x0, x1, [sp]",
            "mov x1, sp; ldr x2, [x1], 8", "fcmp d0, d1", "fmov x0, d0", "nop"))

    def branch(self, chance):
        register = f"{chance.choice('wx')}{chance.choice(self.registers)}"
        return chance.choice((f"b.{chance.choice(self.conditions)}", f"b.{chance.choice(self.conditions)}",
                              f"cbz {register},", f"cbnz {register},", f"tbz {register}, {chance.randrange(32)},",
                              f"tbnz x0, {chance.randrange(64)},"))


def random_program(arch):
    chance, lines = random.Random(1), [arch.syntax, ".globl _start", "_start:"]
    for _ in range(CASES):
        lines += arch.load([chance.choice((*VALUES, chance.getrandbits(64))) for _ in arch.registers])
        for _ in range(6):
            lines += [arch.step(chance), f"{arch.branch(chance)} 1f", "nop", "1:"]
    lines += [arch.end, ".section .rodata", "constants: .quad 0x80ff0001807f00ff, 1\n"]
    return fixtures.build("random", {"random.s": "\n".join(lines)}, arch.compiler, "-static", "-nostdlib")


class Lookahead(harness.TestCase):
    def states(self, arch, program):
        """The registers before each instruction of a run."""
        log = self.tmp / "log"
        run("env", "-i", arch.qemu, "-singlestep", "-d", "cpu,nochain", "-D", log, program.elf)
        text = log.read_text()
        columns = [re.findall(rf"{name} ?=(\w+)", text) for name in arch.dumped]
        return [int(address, 16) for address in columns[arch.dumped.index(arch.counter)]], list(zip(*columns))

    def check(self, arch, program, least_share):
        addresses, states = self.states(arch, program)
        lines = (f"{address:x} {arch.mask:x} {' '.join(state)}\n" for address, state in zip(addresses, states))
        answers = run(BUILD / "tests/e2e/lookahead", program.elf, input="".join(lines)).text.splitlines()
        self.assertEqual(len(answers), len(addresses))
        for start, answer in enumerate(answers):
            step = start
            for outcome in answer.split():
                branch, target = (int(address, 16) for address in outcome.split(":"))
                step = addresses.index(branch, step) + 1
                self.assertEqual(addresses[step], target, f"the branch at {branch:x}, from {addresses[start]:x}")
        self.assertGreater(sum(map(bool, answers)), least_share * len(answers))

    def test_random_x86_instructions(self):
        self.check(X86(), random_program(X86()), 0.6)

    def test_random_aarch64_instructions(self):
        self.check(AArch64(), random_program(AArch64()), 0.6)

    def test_the_c_library(self):
        source = """
            #include <stdio.h>
            #include <stdlib.h>
            int main(void)
            {
                char text[99], *end;
                snprintf(text, sizeof(text), "%g %#lx %-9s", 1e-5 / 3, 77UL, "word");
                free(realloc(malloc(10), 5000));
                return strtod(text, &end) > 1 || strtol(end, NULL, 0) != 77;
            }
        """
        for arch in X86(), AArch64():
            with self.subTest(arch.qemu):
                self.check(arch, fixtures.build("libc", {"libc.c": source}, arch.compiler, "-static"), 0.25)

    def test_a_virtual_call_is_followed_through_its_table(self):
        source = """
            .globl main
            main: call *8(%rax)
            first: ret
            second: ret
            .section .data.rel.ro, "aw"
            .balign 8
            table: .quad first, second
        """
        for flags in ("-no-pie",), ("-pie",), ("-pie", *fixtures.LLD), ("-pie", "-Wl,-z,pack-relative-relocs"):
            with self.subTest(flags):
                elf = fixtures.build("virtual", {"virtual.s": source}, "gcc", "-Wl,-z,noexecstack", *flags).elf
                at = {name: address.lstrip("0") for address, name in re.findall(r"(\w+) \w (\w+)", run("nm", elf).text)}
                answer = run(BUILD / "tests/e2e/lookahead", elf, input=f"{at['main']} 1 {at['table']}\n").text
                self.assertEqual(answer.split(), [f"{at['main']}:{at['second']}"])


if __name__ == "__main__":
    harness.main()
