"""Debian's kernel, booted in qemu with KASLR: beside perf report, perf2bolt and llvm-profgen."""
import base64
import bisect
import gzip
import importlib
import json
import re
import shutil
import socket
import stat
import struct
import subprocess
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from exports import TOOLS, compare
from measure import Bench, heading, row, run, timed

PACKAGE = "linux-image-cloud-amd64"
PERIOD, DEPTH, MODULES, CODE_BYTES = 4001, 32, 0xFFFFFFFFC0000000, 16 << 20
ALTERNATIVE_BYTES = 12  # in Linux 6.1
# Processes, pipes, files, page faults, the loopback network and a module, first under softlbr and then under perf.
INIT = r"""#!/bin/busybox sh
/bin/busybox mkdir -p /proc /sys /dev /tmp /sbin /usr/sbin
/bin/busybox --install -s
mount -t proc none /proc; mount -t sysfs none /sys; mount -t devtmpfs none /dev
ip link set lo up
insmod /brd.ko
httpd -p 127.0.0.1:80 -h /bin
work='for i in $(seq 8); do
  dd if=/dev/zero bs=512 count=2000 | cat >/tmp/file; cp /tmp/file /tmp/copy; rm /tmp/copy
  head -c 100000 /dev/urandom; ls -lR /sys/kernel /proc/1; ps; wget -qO- http://127.0.0.1/busybox
  dd if=/dev/ram0 of=/dev/ram1 bs=512 count=1000 iflag=direct oflag=direct
done >/dev/null 2>&1'
echo "begin $(grep ' _text$' /proc/kallsyms)"
sh -c "$work"
echo end
perf record -qN --no-bpf-event -a -e cpu-clock:k -F 500 -o /tmp/perf.data -- sh -c "$work"
gzip </tmp/perf.data | base64 >/dev/ttyS1
echo done
sleep 600
"""


def unpack(folder: Path) -> None:
    image = re.findall(r"Depends: (linux-image-\S+)", run("apt-cache", "depends", PACKAGE))[0]
    run("env", "-C", folder, "apt-get", "download", image, f"{image}-dbg", "busybox-static")
    for package in folder.glob("*.deb"):
        run("dpkg-deb", "-x", package, folder / "root")
        package.unlink()


def cpio(files: dict[str, bytes]) -> Iterator[bytes]:
    folders = sorted({str(folder) for name in files for folder in Path(name).parents})
    entries: list[tuple[str, int, bytes]] = [(name, stat.S_IFDIR, b"") for name in folders]
    entries += [(name, stat.S_IFREG, data) for name, data in (files | {"TRAILER!!!": b""}).items()]
    for inode, (name, kind, data) in enumerate(entries):
        fields = (inode, kind | 0o755, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(name) + 1, 0)
        for part in (f"070701{''.join(f'{field:08x}' for field in fields)}{name}\0".encode(), data):
            yield part + bytes(-len(part) % 4)


def initrd(root: Path) -> bytes:
    perf = str(shutil.which("perf"))
    files = {name: Path(name).read_bytes() for name in (perf, *re.findall(r"(/\S+) \(", run("ldd", perf)))}
    files |= {"/init": INIT.encode(), "/bin/busybox": (root / "bin/busybox").read_bytes(),
              "/brd.ko": next(root.glob("lib/modules/*/kernel/drivers/block/brd.ko")).read_bytes()}
    return b"".join(cpio(files))


def boot(folder: Path, root: Path) -> None:
    """Leaves perf's `timer.data`, softlbr's `stacks`, the patched `code`, and its address in `text`."""
    (folder / "initrd").write_bytes(initrd(root))
    run("cc", "-O2", "-shared", "-fPIC", "-o", folder / "softlbr.so", TOOLS / "softlbr.c")
    marks, log, text = [], "", ""
    with subprocess.Popen(
            ["qemu-system-x86_64", "-nodefaults", "-display", "none", "-no-reboot", "-accel", "tcg", "-m", "1024",
             "-kernel", next(root.glob("boot/vmlinuz-*")), "-initrd", "initrd", "-serial", "stdio",
             "-append", "console=ttyS0 quiet panic=-1", "-serial", "file:serial",
             "-monitor", "unix:monitor,server,nowait", "-plugin", f"./softlbr.so,kernel=all-stacks,period={PERIOD}"],
            cwd=folder, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, errors="replace") as machine, \
            socket.socket(socket.AF_UNIX) as monitor:
        for line in machine.stdout or ():
            log += line
            text = line.split()[1] if line.startswith("begin") else text
            if line.startswith(("begin", "end")):
                marks.append((folder / "all-stacks").stat().st_size // (16 * DEPTH) * 16 * DEPTH)
            if line.startswith("done"):
                monitor.connect(str(folder / "monitor"))
                monitor.sendall(f"memsave 0x{text} {CODE_BYTES} code\nquit\n".encode())
    data = base64.b64decode((folder / "serial").read_bytes())
    if machine.returncode or len(marks) != 2 or not data:
        raise SystemExit(f"the virtual machine failed:\n{log}")
    (folder / "stacks").write_bytes((folder / "all-stacks").read_bytes()[marks[0]:marks[1]])
    (folder / "text").write_text(text)
    (folder / "timer.data").write_bytes(gzip.decompress(data))


def stacks(folder: Path) -> Iterator[list[tuple[int, int]]]:
    for words in struct.iter_unpack(f"<{2 * DEPTH}Q", (folder / "stacks").read_bytes()):
        yield list(zip(words[::2], words[1::2]))


class Vmlinux:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.addresses: dict[str, set[int]] = defaultdict(set)
        ends: dict[int, int] = defaultdict(int)
        for name, digits, size in re.findall(r"^(\S+) \w (\w+) ?(\w*)", run("nm", "-P", path), re.M):
            address = int(digits, 16)
            self.addresses[name].add(address)
            ends[address] = max(ends[address], address + int(size or "0", 16))
        # A label inside a function starts none.
        self.starts: list[int] = []
        for address in sorted(ends):
            if not self.starts or address >= ends[self.starts[-1]]:
                self.starts.append(address)
        self.address = {name: min(addresses) for name, addresses in self.addresses.items()}
        self.text = self.address["_text"]
        # The file holds the code and the data as they lie in memory.
        self.bias = self.text - int(re.findall(r" \.text +PROGBITS +\w+ (\w+)", run("readelf", "-SW", path))[0], 16)

    def sites(self, section: str, row_bytes: int) -> set[int]:
        """The addresses in a table whose rows start with one that is relative to the row."""
        address, offset, size = (int(word, 16) for word in re.findall(
            rf" {section} +PROGBITS +(\w+) (\w+) (\w+)", run("readelf", "-SW", self.path))[0])
        with open(self.path, "rb") as file:
            file.seek(offset)
            rows = file.read(size)
        return {address + at + struct.unpack_from("<i", rows, at)[0] for at in range(0, size, row_bytes)}

    def function_at(self, address: int) -> int:
        return self.starts[bisect.bisect(self.starts, address) - 1]

    def with_code(self, code: bytes, copy: Path) -> Path:
        shutil.copy(self.path, copy)
        with open(copy, "r+b") as file:
            file.seek(self.text - self.bias)
            file.write(code[:self.address["_etext"] - self.text])
        return copy


def write_recording(bench: Bench, folder: Path, vmlinux: Vmlinux, has_slide: bool) -> Path:
    """The stacks as perf would have recorded them, with or without KASLR. The same as text lies beside it."""
    sys.path.append(str(TOOLS.parent / "tests/e2e"))
    perfdata = importlib.import_module("lib.perfdata")
    slid = int((folder / "text").read_text(), 16)
    text, output = slid if has_slide else vmlinux.text, bench.scratch / f"{has_slide}.data"
    recording = perfdata.Recording(perfdata.Event("cycles:k"))
    recording.kernel(text, run(bench.lbrctl, "id", vmlinux.path).split()[0])
    lines = [f"PERF_RECORD_MMAP -1/0: [{text:#x}({CODE_BYTES:#x}) @ {text:#x}]: x [kernel.kallsyms]_text\n"]
    for stack in stacks(folder):
        moved = [[each - slid + text if slid <= each < MODULES else each for each in pair] for pair in stack]
        recording.sample(0, moved, mode=perfdata.KERNEL)
        lines.append(f" {moved[0][1]:x}{''.join(f' {source:#x}/{target:#x}/P/-/-/0' for source, target in moved)}\n")
    output.write_bytes(recording.file())
    output.with_suffix(".script").write_text("".join(lines))
    return output


def beside_perf(bench: Bench, folder: Path, vmlinux: Vmlinux) -> None:
    """By address, since a function may have several names, and perf also takes labels for functions."""
    data, slide = folder / "timer.data", int((folder / "text").read_text(), 16) - vmlinux.text
    report = run("perf", "report", "-fnv", "--stdio", "-i", data, "--vmlinux", vmlinux.path, "--sort", "dso,symbol")
    theirs: Counter[int] = Counter()
    for count, name in re.findall(r"% +(\d+) +\S*(?:vmlinux|kallsyms)\S* .*\[k\] (\S+)", report):
        theirs[vmlinux.function_at(vmlinux.address[name])] += int(count)
    summary = run(bench.lbrctl, "convert", vmlinux.path, "-p", data, "--no-infer", "-o", bench.scratch / "samples")
    ours: Counter[int] = Counter()
    for name, count in re.findall(r"^1 ([^/ ]+)\S* \w+ (\d+)$", (bench.scratch / "samples").read_text(), re.M):
        ours[vmlinux.function_at(vmlinux.address[name])] += int(count)
    left_out = sum(map(int, re.findall(r"(\d+) samples left out: in kernel modules", summary)))
    in_modules = sum(map(int, re.findall(r"% +(\d+) ", report))) - theirs.total()
    row(f"{ours.total():,} samples in {len(ours)} functions, slid by {slide:#x}; {left_out} more in modules",
        bench.verdict(ours == theirs and left_out == in_modules, "the counts of perf report"))


def edges(fdata: Path) -> dict[tuple[str, int, str, int], int]:
    records = (line.split() for line in fdata.read_text().splitlines())
    return {(each[1], int(each[2], 16), each[4], int(each[5], 16)): int(each[7]) for each in records}


def beside_perf2bolt(bench: Bench, folder: Path, vmlinux: Vmlinux, slid: Path) -> None:
    want, got, other, traces = (bench.scratch / name for name in ("want", "got", "other", "traces"))
    linked = write_recording(bench, folder, vmlinux, False)
    run(bench.lbrctl, "convert", vmlinux.path, "-p", linked, "-o", other)
    run(bench.lbrctl, "convert", vmlinux.path, "-p", slid, "-o", got, "--summary", bench.scratch / "summary")
    summary = json.loads((bench.scratch / "summary").read_text())
    row(f"{summary['sources'][0]['count']:,} branches, of which {100 - summary['misfit_percent']:.3f}% fit",
        bench.verdict(summary["misfit_percent"] <= 0.1 and got.read_bytes() == other.read_bytes(),
                      "the same bytes without KASLR"))
    run(bench.lbrctl, "convert", vmlinux.path, "-p", linked, "--format", "preagg", "-o", traces)
    run("perf2bolt-22", vmlinux.path, "-pa", "-p", traces, "-o", want, "-strict=0")
    ours, kinds = edges(got), Counter[str]()
    returns = vmlinux.sites(".return_sites", 4)
    altered = {vmlinux.function_at(site) for site in vmlinux.sites(".altinstructions", ALTERNATIVE_BYTES)}
    for (source, offset, target, target_offset), count in edges(want).items():
        functions = vmlinux.addresses[source.split("/")[0]]
        is_return = any(start + offset in returns for start in functions) or (target_offset and target != source)
        is_altered = altered & set(map(vmlinux.function_at, functions))
        kinds["the same" if ours.get((source, offset, target, target_offset)) == count
              else "returns" if is_return
              else "interrupts" if target.startswith("asm_") and not target_offset
              else "in functions with alternatives" if is_altered else "otherwise different"] += 1
    row(f"perf2bolt's records: {', '.join(f'{count:,} {kind}' for kind, count in kinds.most_common())}",
        bench.verdict(not kinds["otherwise different"], "different only where the code was patched or interrupted"))


def beside_profgen(bench: Bench, folder: Path, vmlinux: Vmlinux, slid: Path) -> None:
    """llvm-profgen drops each run over a call or jump of the file that the kernel has patched away."""
    want, got = bench.scratch / "want", bench.scratch / "got"
    heading("The kernel's profile for LLVM", "The peer reads", "lbrd", "llvm-profgen", "Faster", "Memory", "Output")
    ours = timed(bench.lbrctl, "convert", vmlinux.path, "-p", slid, "--format", "llvm", "-o", got)
    patched = vmlinux.with_code((folder / "code").read_bytes(), bench.scratch / "vmlinux")
    for name, elf in (("vmlinux", vmlinux.path), ("vmlinux with the code that ran", patched)):
        theirs = timed("llvm-profgen-22", "--kernel", f"--binary={elf}", f"--perfscript={slid.with_suffix('.script')}",
                       f"--output={want}")
        overlap = run("llvm-profdata-22", "overlap", "--sample", want, got)
        compare(bench, name, ours, theirs, re.findall(r"profile similarity: (\S+)", overlap)[0] + " similar")


def kernel(bench: Bench) -> None:
    folder = bench.corpus / "kernel"
    folder.mkdir(exist_ok=True)
    if not (folder / "root").exists():
        unpack(folder)
    if not (folder / "timer.data").exists():
        boot(folder, folder / "root")
    vmlinux = Vmlinux(next(folder.glob("root/usr/lib/debug/boot/vmlinux-*")))
    heading(f"The kernel {vmlinux.path.name}", "Recording", "Output")
    beside_perf(bench, folder, vmlinux)
    slid = write_recording(bench, folder, vmlinux, True)
    beside_perf2bolt(bench, folder, vmlinux, slid)
    beside_profgen(bench, folder, vmlinux, slid)
