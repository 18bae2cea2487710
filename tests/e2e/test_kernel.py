"""The Linux kernel: a small vmlinux with the real one's tables, recorded under KASLR."""
import random
import re
import shutil

from lib import bolt, fixtures, harness
from lib.bolt import Fdata
from lib.harness import lbrctl, run
from lib.perfdata import KERNEL_ADDRESS, Event, Recording
from lib.recorded import BIAS, PLAIN, Tiny, counted

MODULE = 0xFFFFFFFFC0400000

X86 = r"""
.macro function name
    .globl \name
    .type \name, @function
\name:
.endm
.macro end name
    .size \name, . - \name
.endm
.macro table name, start, stop, rows:vararg
    .section .rodata.\name, "a"
    .globl \start, \stop
\start: \rows
\stop:
.endm
    .text
function work
.Lfentry: call __fentry__
.Lkey: .byte 0x0f, 0x1f, 0x44, 0, 0
.Lstatic_call: call trampoline
.Lretpoline: call thunk
.Lalternative: jmp .Lreturn
.Lafter: inc %eax
.Ltest: jne .Lreturn
.Lslow: dec %eax
.Lreturn: .byte 0xe9
    .long return_thunk - . - 4
end work
function caller
.Lcall: call work
.Lback: jmp caller
end caller
.irp name, __fentry__, trampoline, thunk, return_thunk, leaf
function \name
    ret
end \name
.endr
    .globl __entry_text_start, __entry_text_end
function interrupt
__entry_text_start:
    nop
.Liret: iretq
end interrupt
__entry_text_end:
table keys, __start___jump_table, __stop___jump_table, .long .Lkey - ., .Lslow - ., 0, 0
table calls, __start_static_call_sites, __stop_static_call_sites, .long .Lstatic_call - ., 0
table retpolines, __retpoline_sites, __retpoline_sites_end, .long .Lretpoline - .
table returns, __return_sites, __return_sites_end, .long .Lreturn - .
table faults, __start___ex_table, __stop___ex_table, .long .Lafter - ., .Ltest - ., 0
table ftrace, __start_mcount_loc, __stop_mcount_loc, .quad .Lfentry
    .section .rodata.alternatives, "a"
    .globl __alt_instructions, __alt_instructions_end
__alt_instructions:
.rept 3
    .long .Lalternative - ., 0
    .zero FEATURE_BYTES
    .byte 2, 0
.endr
__alt_instructions_end:
"""

AARCH64 = """
    .section .head.text, "ax"
    .zero 65536
    .text
    .globl work, __start___jump_table, __stop___jump_table
    .type work, @function
work:
.Lkey: nop
    add x0, x0, 1
.Lslow: sub x0, x0, 1
.Lback: b work
    .size work, . - work
    .section .rodata
__start___jump_table: .long .Lkey - ., .Lslow - ., 0, 0
__stop___jump_table:
"""

SCRIPT = """SECTIONS {{
    . = {:#x};
    .head.text : {{ *(.head.text) }}
    .text : {{ *(.text*) }}
    .rodata : {{ *(.rodata*) }}
}}"""


class Kernel:
    """Its functions and labels are attributes. The file itself has no labels."""

    def __init__(self, source=X86, compiler="gcc", text=KERNEL_ADDRESS, feature_bytes=2):
        program = fixtures.build("labelled", {"k.s": source.replace("FEATURE_BYTES", str(feature_bytes)),
                                              "script.h": SCRIPT.format(text)},
                                 compiler, "-nostdlib", "-static", "-Wa,-L", "-Wl,-T,script.h,--discard-none,-e,work",
                                 f"-Wl,--section-start=.note.gnu.build-id={text + 2**20:#x}", relocs=False)
        self.text, self.build_id = text, program.build_id
        self.elf = fixtures.cached("vmlinux", [program.elf], lambda path: run(
            "llvm-objcopy-22", "--discard-locals", program.elf, path))
        for address, name in re.findall(r"^(\w+) \w (?:\.L)?(\w+)$", run("llvm-nm-22", "-a", program.elf).text, re.M):
            setattr(self, name, int(address, 16))

    def recording(self, slide, event=Event("cycles:k"), symbol="_text", address=None):
        recording = Recording(event)
        recording.kernel((address or self.text) + slide, self.build_id, symbol)
        return recording

    def turn(self):
        """One turn of the patched code, oldest branch first."""
        return [(self.call, self.work), (self.static_call, self.leaf), (self.leaf, self.retpoline),
                (self.retpoline + 2, self.leaf), (self.leaf, self.alternative), (getattr(self, "return"), self.back),
                (self.back, self.caller), (self.call, self.work), (self.key, self.slow), (self.slow, self.interrupt),
                (self.iret, self.slow), (getattr(self, "return"), self.back)]


def stack(branches, slide):
    return [(source + slide, target + slide) for source, target in reversed(branches)]


def edges(fdata):
    return {(*source, *target): each.count for (source, target), each in Fdata(fdata).branches.items()}


class Kernels(harness.TestCase):
    def convert(self, kernel, recording, *options, **more):
        return lbrctl("convert", kernel.elf, "-p", self.write("perf.data", recording.file()), *options, **more)

    def test_patched_sites_and_interrupts_fit(self):
        for feature_bytes in (2, 4):
            kernel = Kernel(feature_bytes=feature_bytes)
            recording = kernel.recording(0x1200000)
            recording.sample(7, stack(kernel.turn(), 0x1200000))
            result = self.convert(kernel, recording, "--max-misfit", "0")
            got, key, slow = edges(result.stdout), kernel.key - kernel.work, kernel.slow - kernel.work
            self.assertEqual(got["work", key, "work", slow], 1)
            self.assertEqual(got["work", key, "work", key + 5], 1)
            self.assertEqual(got["work", kernel.static_call - kernel.work, "leaf", 0], 1)
            self.assertEqual(got["work", kernel.after - kernel.work, "work", kernel.test - kernel.work], 1)
            self.assertFalse([edge for edge in got if edge[0] == "work" and edge[2] in ("caller", "interrupt")])
            self.assertNotIn(("work", kernel.alternative - kernel.work, "work", kernel.after - kernel.work), got)

    def test_a_branch_at_no_site_is_still_a_misfit(self):
        kernel = Kernel()
        recording = kernel.recording(0)
        recording.sample(7, [(kernel.after, kernel.leaf)])
        self.assertIn("fit", self.convert(kernel, recording, status=1).stderr)

    def test_any_slide_gives_the_same_profile_in_every_form(self):
        kernel, generator, results = Kernel(), random.Random(18), set()
        for slide in (0, *(generator.randrange(480) << 21 for _ in range(3))):
            recording = kernel.recording(slide)
            recording.sample(0, stack(kernel.turn(), slide))
            results.add(self.convert(kernel, recording, "--format", "preagg").text)
            text = run("perf", "script", "-f", "-i", self.tmp / "perf.data", "--show-mmap-events", "-F", "pid,brstack")
            for data in (recording.pipe(), text.stdout):
                results.add(lbrctl("convert", kernel.elf, "-p", "-", "--format", "preagg", input=data).text)
        self.assertEqual(len(results), 1)
        self.assertIn(f"T {kernel.call:x} {kernel.work:x} {kernel.key:x} 1\n", results.pop())

    def test_aarch64_from_either_symbol(self):
        kernel, slide = Kernel(AARCH64, fixtures.AARCH64_GCC, 0xFFFF800008000000), 0x2A3C5E200000
        for symbol, address in (("_text", kernel.text), ("_stext", kernel.work)):
            recording = kernel.recording(slide, symbol=symbol, address=address)
            recording.sample(7, stack([(kernel.back, kernel.work), (kernel.key, kernel.slow)] * 2, slide))
            self.assertEqual(edges(self.convert(kernel, recording, "--max-misfit", "0").stdout),
                             {("work", 12, "work", 0): 2, ("work", 0, "work", 8): 2})

    def test_samples_in_modules_are_left_out(self):
        kernel, slide = Kernel(), 0x3600000
        recording = kernel.recording(slide, PLAIN)
        for ip in (kernel.work + slide, kernel.leaf + slide, kernel.leaf + slide, MODULE, kernel.text - 4096):
            recording.sample(0, ip=ip)
        result = self.convert(kernel, recording, "--format", "preagg")
        self.assertEqual(result.text, f"E cpu-clock:\nS {kernel.work:x} 1\nS {kernel.leaf:x} 2\n")
        self.assertEqual([counted(result.stderr, reason) for reason in ("kept", "in kernel modules")], [3, 2])

    def test_another_kernel_and_a_hidden_address_are_refused(self):
        kernel = Kernel()
        other, hidden = Kernel(feature_bytes=4).recording(0), kernel.recording(-kernel.text)
        for recording, cause in ((other, "another build"), (hidden, "kptr_restrict")):
            recording.sample(7, stack(kernel.turn(), 0))
            self.assertIn(cause, self.convert(kernel, recording, status=1).stderr)

    def test_the_daemon_gets_link_time_addresses_only(self):
        kernel, tiny, slide, daemon = Kernel(), Tiny(), 0x2E00000, self.start_daemon()
        recording = kernel.recording(slide, Event("cycles"))
        recording.load(10, tiny.elf, BIAS, inode=True)
        into_module = [(kernel.back + slide, MODULE), (MODULE + 9, MODULE + 64), (MODULE + 70, kernel.back + slide)]
        recording.sample(10, [*tiny.loop(), *reversed(into_module), *stack(kernel.turn(), slide)])
        recording.sample(10, [(kernel.iret + slide, BIAS + tiny.main), (BIAS + tiny.main, kernel.interrupt + slide)])
        data = self.write("perf.data", recording.file())
        without = daemon.lbrctl("push", "-l", "a=b", data, env={"HOME": self.tmp}).stderr
        self.assertEqual([counted(without, reason) for reason in ("kept", "in the kernel")], [3, 17])

        cache = self.tmp / ".debug/.build-id" / kernel.build_id[:2] / kernel.build_id[2:]
        cache.mkdir(parents=True)
        shutil.copy(kernel.elf, cache / "elf")
        summary = daemon.lbrctl("push", data, env={"HOME": self.tmp}).stderr
        self.assertEqual([counted(summary, each) for each in ("kept", "in kernel mod", "in the kernel")], [17, 1, 2])
        stored = daemon.lbrctl("export", "vmlinux", "--format", "preagg").text
        addresses = {int(word, 16) for word in re.findall(r"\b[0-9a-f]{16}\b", stored)}
        self.assertLessEqual(addresses, {*range(kernel.text, kernel.iret + 1), 2**64 - 1})
        self.assertEqual(daemon.lbrctl("export", "vmlinux").stdout, self.convert(kernel, recording).stdout)
        self.assertRegex(daemon.lbrctl("top", "vmlinux").text, r"\bwork\b")
        self.assertIn(f"{kernel.key:x}", daemon.lbrctl("annotate", "vmlinux", "work").text)

    def test_functions_at_kernel_addresses_have_the_names_of_perf2bolt(self):
        sources = {"k.c": """static int __attribute__((noipa)) f(int x) { return x & 1 ? x * 7 : 3; }
                             void work(void) { for (int i = 0;;) i += f(i); }""",
                   "script.h": SCRIPT.format(0xFFFF800080000000)}
        elf = fixtures.build("image", sources, fixtures.AARCH64_GCC, "-nostdlib", "-static",
                             "-Wl,-T,script.h,--build-id=none,-e,work", relocs=False).elf
        traces = self.write("k.preagg", run(fixtures.TOOLS / "make-traces", elf).stdout)
        self.assertSameLines(lbrctl("convert", elf, "-p", traces).stdout, bolt.perf2bolt(elf, traces))


if __name__ == "__main__":
    harness.main()
