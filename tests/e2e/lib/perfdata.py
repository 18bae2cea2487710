"""Writes perf.data files with whatever records a test needs. `perf script` reads them too."""
import os
import struct
from pathlib import Path
from typing import NamedTuple

from lib.harness import run

IP, TID, TIME, ADDR, READ, CALLCHAIN, ID, CPU, PERIOD, STREAM_ID, RAW, BRANCH_STACK = (1 << bit for bit in range(12))
REGS_USER, IDENTIFIER, CGROUP = 1 << 12, 1 << 16, 1 << 21
BRANCH_ANY, BRANCH_ANY_CALL, BRANCH_CALL_STACK, BRANCH_HW_INDEX = 1 << 3, 1 << 4, 1 << 11, 1 << 17
MISPREDICTED, PREDICTED, RETURN, WRONG_PATH = 1, 2, 6 << 20, 1 << 24
KERNEL, USER = 1, 2
KERNEL_ADDRESS = 0xFFFFFFFF81000000


class Event(NamedTuple):
    name: str = "cycles:u"
    fields: int = IP | TID | TIME | PERIOD | BRANCH_STACK
    branch_types: int = BRANCH_ANY
    attr_bytes: int = 128
    registers: int = 0
    precise: int = 0

    def attr(self):
        flags = 1 << 8 | 1 << 9 | 1 << 18 | 1 << 23  # mmap, comm, sample_id_all, mmap2
        read_format = 0b1101 if self.fields & READ else 0  # time enabled, id, group
        head = struct.pack("<IIQQQQQ", 0, self.attr_bytes, 0, 1, self.fields, read_format, flags | self.precise << 15)
        whole = head.ljust(72, b"\0") + words(self.branch_types, self.registers)
        return whole.ljust(self.attr_bytes, b"\0")[:self.attr_bytes]


def words(*values):
    return struct.pack(f"<{len(values)}Q", *values)


def padded(text):
    data = os.fsencode(text) + b"\0"
    return data + bytes(-len(data) % 8)


def sized(text):
    return struct.pack("<I", len(padded(text))) + padded(text)


def record(kind, body=b"", misc=0):
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


def code_segments(elf):
    """(address, file offset, size) of each executable PT_LOAD."""
    data = Path(elf).read_bytes()
    (table,), (count,) = struct.unpack_from("<Q", data, 32), struct.unpack_from("<H", data, 56)
    rows = (struct.unpack_from("<IIQQQQ", data, table + 56 * row) for row in range(count))
    return [(address, offset, size) for kind, flags, offset, address, _, size in rows if kind == 1 and flags & 1]


class Recording:
    """Records are kept in the order of the calls. Each is later than the last, unless it is given a time."""

    def __init__(self, *events, cpuid="AuthenticAMD,25,1,1", host=os.uname().nodename):
        self.events = events or (Event(),)
        self.cpuid = cpuid
        self.host = host
        self.records = []
        self.build_ids = {}
        self.now = 10**9

    def stamp(self, time):
        self.now += 1000
        return self.now if time is None else time

    def add(self, kind, body, misc, pid, time):
        known = {TID: pid | pid << 32, TIME: self.stamp(time), ID: 1, STREAM_ID: 1, CPU: 0, IDENTIFIER: 1}
        trailer = words(*(value for field, value in known.items() if self.events[0].fields & field))
        self.records.append(record(kind, body + trailer, misc))

    def mmap(self, pid, path, start, size, offset=0, protection=5, identity=bytes(24), misc=USER, time=None):
        body = struct.pack("<IIQQQ24sII", pid, pid, start, size, offset, identity, protection, 2)
        self.add(10, body + padded(path), misc, pid, time)

    def load(self, pid, elf, bias, path=None, page=4096, inode=False, build_id=None, time=None):
        """Maps the code of `elf` as the loader would, under its own path or another."""
        status = os.stat(elf)
        identity = struct.pack("<IIQQ", os.major(status.st_dev), os.minor(status.st_dev), status.st_ino, 0)
        for address, offset, size in code_segments(elf):
            slack = address % page
            self.mmap(pid, path or elf, bias + address - slack, -(-(size + slack) // page) * page, offset - slack,
                      identity=identity if inode else bytes(24), time=time)
        if build_id:
            self.build_ids[str(path or elf)] = bytes.fromhex(build_id)

    def kernel(self, address, build_id, symbol="_text"):
        """Says that the kernel's `symbol` is at `address`."""
        self.mmap(2**32 - 1, f"[kernel.kallsyms]{symbol}", address, 2**24, address, misc=KERNEL)
        self.build_ids["[kernel.kallsyms]"] = bytes.fromhex(build_id)

    def exec(self, pid, name="program", time=None):
        self.add(3, struct.pack("<II", pid, pid) + padded(name), USER | 1 << 13, pid, time)

    def task(self, kind, pid, tid, parent, time):
        time = self.stamp(time)
        self.add(kind, struct.pack("<IIIIQ", pid, parent, tid, parent, time), 0, pid, time)

    def fork(self, pid, parent, tid=None, time=None):
        self.task(7, pid, tid or pid, parent, time)

    def exit(self, pid, tid=None):
        self.task(4, pid, tid or pid, 1, None)

    def cgroup(self, number, path):
        self.add(19, words(number) + padded(path), 0, 0, None)

    def round(self):
        self.records.append(record(68))

    def sample(self, pid, stack=(), ip=0, address=0, event=0, tid=None, time=None, cgroup=0, registers=(), abi=2,
               mode=USER):
        """`stack` has (from, to) or (from, to, flags), newest first."""
        ip = ip or (stack[0][1] if stack else 0)
        has_index = self.events[event].branch_types & BRANCH_HW_INDEX
        entries = b"".join(words(*(*entry, PREDICTED)[:3]) for entry in stack)
        parts = {
            IDENTIFIER: words(event + 1), IP: words(ip), TID: struct.pack("<II", pid, tid or pid),
            TIME: words(self.stamp(time)), ADDR: words(address), ID: words(event + 1), STREAM_ID: words(1),
            CPU: words(0), PERIOD: words(1), READ: words(1, 99, self.now, event + 1),
            CALLCHAIN: words(2, 2**64 - 512, ip), RAW: struct.pack("<I12x", 12),
            BRANCH_STACK: words(len(stack), *([7] if has_index else [])) + entries,
            REGS_USER: words(abi, *(registers if abi else ())), CGROUP: words(cgroup),
        }
        fields = self.events[event].fields
        self.records.append(record(9, b"".join(part for field, part in parts.items() if fields & field), mode))

    def features(self):
        described = (event.attr() + struct.pack("<I", 1) + sized(event.name) + words(number)
                     for number, event in enumerate(self.events, 1))
        return {**({3: sized(self.host)} if self.host else {}), 9: sized(self.cpuid),
                12: struct.pack("<II", len(self.events), self.events[0].attr_bytes) + b"".join(described)}

    def build_id_rows(self):
        return b"".join(record(67, struct.pack("<i20sB3x", -1, build_id, len(build_id)) + padded(path), USER | 1 << 15)
                        for path, build_id in self.build_ids.items())

    def compressed(self, piece_bytes, kind=81):
        """Turns the records into one zstd stream, cut into records of type 81 or 83."""
        stream = run("zstd", "-c", input=b"".join(self.records)).stdout
        pieces = [stream[at:at + piece_bytes] for at in range(0, len(stream), piece_bytes)]
        self.records = [record(kind, piece if kind == 81 else words(len(piece)) + piece + bytes(-len(piece) % 8))
                        for piece in pieces]

    def pipe(self):
        attrs = (record(64, event.attr() + words(number)) for number, event in enumerate(self.events, 1))
        features = (record(80, words(bit) + data) for bit, data in self.features().items())
        return b"".join([b"PERFILE2", words(16), *attrs, *features, self.build_id_rows(), *self.records])

    def file(self):
        ids = words(*range(1, len(self.events) + 1))
        attrs = b"".join(event.attr() + words(104 + 8 * number, 8) for number, event in enumerate(self.events))
        data, data_at = b"".join(self.records), 104 + len(ids) + len(attrs)
        features = ({2: self.build_id_rows()} if self.build_ids else {}) | self.features()
        table, at = b"", data_at + len(data) + 16 * len(features)
        for feature in features.values():
            table += words(at, len(feature))
            at += len(feature)
        header = words(104, len(attrs) // len(self.events), 104 + len(ids), len(attrs), data_at, len(data), 0, 0,
                       sum(1 << bit for bit in features), 0, 0, 0)
        return b"".join([b"PERFILE2", header, ids, attrs, data, table, *features.values()])
