"""Counts go to the code that ran, under its fullest names: whatever shares its build-id, path or address."""
import itertools
import re
import shutil
import socket
import sqlite3
import struct
import subprocess
import threading
import unittest
from contextlib import closing

from lib import fixtures, harness
from lib.harness import lbrctl, run
from lib.perfdata import PREDICTED, WRONG_PATH, Recording, code_segments
from lib.recorded import BIAS, OTHER_BIAS, TINY, Tiny, can_record, counted

# Moves its text as argv[1] says, tells of that, and then works.
MOVER = r"""
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

extern char _init[], _fini[];
volatile unsigned long sum;

__asm__(".text\n.skip 40960, 0x90");
__attribute__((noinline)) void hot(long n) { while (n--) sum += n & 3 ? n : 1; }
__asm__(".text\n.skip 40960, 0x90");

int main(int argc, char **argv)
{
    char *low = (char *)((long)_init & -4096L) + 4096 * atoi(argv[2]);
    char *high = (char *)((long)_fini + 8 | 4095) + 1 - 4096 * atoi(argv[3]);
    int fd = strcmp(argv[1], "memfd") == 0 ? memfd_create("text", 0) : -1;
    char *copy;

    if (fd >= 0 && ftruncate(fd, high - low) < 0)
        return 1;
    copy = mmap(0, high - low, PROT_READ | PROT_WRITE, fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, fd, 0);
    memcpy(copy, low, high - low);
    mprotect(copy, high - low, PROT_READ | PROT_EXEC);
    mremap(copy, high - low, high - low, MREMAP_MAYMOVE | MREMAP_FIXED, low);
    mprotect(low, high - low, PROT_READ | PROT_WRITE | PROT_EXEC);
    puts("moved");
    fflush(stdout);
    hot(atol(argv[4]));
}
"""


class Case(harness.TestCase):
    def copy(self, elf, folder, *command):
        """A copy under the same name, after `command` has edited it."""
        (self.tmp / folder).mkdir()
        copy = self.tmp / folder / elf.name
        shutil.copy(elf, copy)
        if command:
            run(*command, copy)
        return copy

    def preagg(self, elf, recording, *options):
        data = recording if isinstance(recording, bytes) else recording.file()
        result = lbrctl("convert", elf, "-p", self.write("perf.data", data), "--format", "preagg", *options)
        return set(result.text.splitlines())

    def with_minidebuginfo(self, elf):
        """As Fedora does it: the functions that the dynamic symbols lack."""
        def names(*options):
            return {line.split()[0] for line in run("nm", "-P", "--defined-only", *options, elf).text.splitlines()
                    if line.split()[1] in "TtW"}

        mini = self.tmp / "mini"
        run("objcopy", "--only-keep-debug", elf, mini)
        run("objcopy", "-S", f"--keep-symbols={self.write('keep', chr(10).join(names() - names('-D')))}", mini)
        run("xz", "-f", mini)
        copy = self.copy(elf, "minidebuginfo", "strip")
        run("objcopy", f"--add-section=.gnu_debugdata={mini}.xz", copy)
        return copy


def as_format_1_left_them(daemon):
    """Its files have only their parts for a rank, and no hash of their code."""
    daemon.stop()
    with closing(sqlite3.connect(next(daemon.dir.glob("**/*.db")))) as db, db:
        db.execute("UPDATE files SET rank = rank & 31, code_hash = 0")
    daemon.start()


class Symbols(Case):
    def test_the_fullest_symbols_win_in_any_order_of_arrival(self):
        program, daemon = fixtures.machine("gcc", "-rdynamic", relocs=False), self.start_daemon()
        want = lbrctl("convert", program.elf, "-p", program.exact).stdout
        partial = self.copy(program.elf, "partial", "strip", "-x")
        partial_debug = self.copy(partial, "partial-debug", "objcopy", "--only-keep-debug")
        debug = self.copy(program.elf, "debug", "objcopy", "--only-keep-debug")
        stripped = self.copy(program.elf, "stripped", "strip")
        self.assertNotEqual(lbrctl("convert", partial, "-p", program.exact).stdout, want)
        for files in ((partial, program.elf), (stripped, partial_debug, debug), (stripped, partial, debug),
                      (partial, self.with_minidebuginfo(program.elf))):
            for order in itertools.permutations(files):
                with self.subTest([file.parent.name for file in order]):
                    daemon.lbrctl("add", *order)
                    daemon.lbrctl("push", "--binary-id", program.build_id, program.exact)
                    self.assertSameLines(daemon.lbrctl("export", program.build_id).stdout, want)
                    self.assertNotIn("added", daemon.lbrctl("add", *order).text)
                    daemon.lbrctl("forget", program.build_id)

    def test_an_export_brings_fuller_symbols_to_a_store_of_any_age(self):
        program, daemon = fixtures.machine(relocs=False), self.start_daemon()
        daemon.lbrctl("push", "--binary", self.copy(program.elf, "partial", "strip", "-x"), program.exact)
        as_format_1_left_them(daemon)
        self.assertSameLines(daemon.lbrctl("export", program.elf).stdout,
                             lbrctl("convert", program.elf, "-p", program.exact).stdout)

    def test_minidebuginfo_and_the_dynamic_symbols_name_all_functions(self):
        program = fixtures.machine("gcc", "-rdynamic", relocs=False)
        want = lbrctl("convert", program.elf, "-p", program.exact).stdout
        stripped = self.with_minidebuginfo(program.elf)
        self.assertSameLines(lbrctl("convert", stripped, "-p", program.exact).stdout, want)
        packed = (self.tmp / "mini.xz").read_bytes()
        for damaged in (packed[:-40], b"no xz", run("xz", input=b"no ELF").stdout):
            run("objcopy", f"--update-section=.gnu_debugdata={self.write('damaged', damaged)}", stripped)
            self.assertIn(".gnu_debugdata", lbrctl("convert", stripped, "-p", program.exact, status=1).stderr)
            completed = lbrctl("convert", stripped, "--symbols", program.elf, "-p", program.exact)
            self.assertSameLines(completed.stdout, want)

    def test_the_fuller_table_wins_in_convert(self):
        program = fixtures.machine(relocs=False)
        want = lbrctl("convert", program.elf, "-p", program.exact).stdout
        partial = self.copy(program.elf, "partial", "strip", "-x")
        for elf, symbols in ((program.elf, partial), (partial, program.elf), (partial, program.elf.parent)):
            self.assertSameLines(lbrctl("convert", elf, "--symbols", symbols, "-p", program.exact).stdout, want)

    def test_exports_go_on_while_uploads_replace_the_debug_file(self):
        program, daemon = fixtures.machine(relocs=False), self.start_daemon()
        names = [line.split()[0] for line in run("nm", "-P", "--defined-only", program.elf).text.splitlines()][:12]
        copies = [self.copy(program.elf, f"less-{left}", "strip", *(f"-N{name}" for name in names[:left]))
                  for left in range(len(names), 0, -1)]
        daemon.lbrctl("push", "--binary", self.copy(program.elf, "stripped", "strip"), program.exact)
        daemon.lbrctl("add", copies[0])
        uploads = threading.Thread(target=lambda: [daemon.lbrctl("add", copy) for copy in copies])
        uploads.start()
        self.addCleanup(uploads.join)
        while uploads.is_alive():
            self.assertEqual(daemon.get(f"/v1/binaries/{program.build_id}/profile").status, 200)


class OtherCode(Case):
    def setUp(self):
        self.tiny = Tiny()
        source = TINY.replace("xor %eax, %eax", "xor %ecx, %ecx")
        self.other = fixtures.build("tiny", {"tiny.s": source}, "gcc", f"-Wl,--build-id=0x{self.tiny.build_id}").elf
        self.traces = self.write("traces", "\n".join(self.tiny.turns(1)))

    def stored(self, daemon, build_id):
        return set(daemon.lbrctl("export", build_id, "--format", "preagg").text.splitlines())

    def recorded(self, *programs):
        """One turn of each of the (ELF file, Tiny) pairs."""
        recording = Recording()
        for pid, (elf, tiny) in enumerate(programs, 10):
            recording.load(pid, elf, BIAS, inode=True, build_id=tiny.build_id)
            recording.sample(pid, tiny.loop())
        return self.write("perf.data", recording.file())

    def test_every_command_refuses_it_until_the_stored_one_is_forgotten(self):
        daemon, other = self.start_daemon(), self.other
        daemon.lbrctl("push", "--binary", self.tiny.elf, self.traces)
        for command in (("add", other), ("add", self.copy(other, "stripped", "strip")), ("top", other),
                        ("push", "--binary", other, self.traces), ("export", other), ("export", "--onto", other),
                        ("export", self.tiny.elf, "--onto", other)):
            with self.subTest(command[0]):
                self.assertIn("other code", daemon.lbrctl(*command, status=1).stderr)
        for command in (("add", other), ("export", "--onto", other)):
            as_format_1_left_them(daemon)
            self.assertIn("other code", daemon.lbrctl(*command, status=1).stderr)
        self.assertEqual(self.stored(daemon, self.tiny.build_id), self.tiny.turns(1))
        patched = self.copy(self.tiny.elf, "patched", "patchelf", "--set-rpath", "/opt/lib" * 600)
        self.assertIn("known", daemon.lbrctl("add", patched).text)
        daemon.lbrctl("forget", other)
        self.assertIn("added", daemon.lbrctl("add", other).text)

    def test_the_protocol_compares_code(self):
        daemon, have = self.start_daemon(), f"HAVE {self.tiny.build_id} code"
        daemon.lbrctl("add", self.tiny.elf)
        stored = daemon.get(f"/v1/binaries/{self.tiny.build_id}").json()
        code, count, elf = stored["code_hash"], stored["symbol_count"], self.other.read_bytes()
        with daemon.ingest() as ingest:
            for fields, reply in ((f"symbols={count} code={code}", "OK yes"), (f"symbols={count + 1}", "OK no"),
                                  (f"code={int(code, 16) ^ 1:016x}", "OK other"), ("code=12", "ERROR"),
                                  (f"code={code}0", "ERROR"), ("symbols=-1", "ERROR"), ("size=1", "ERROR")):
                self.assertRegex(ingest.ask(f"{have} {fields}\n"), f"^{reply}")
            self.assertRegex(ingest.ask(f"UPLOAD {self.tiny.build_id} {len(elf)} tiny\n".encode() + elf),
                             "^ERROR .*other code")

    def test_the_rest_of_a_recording_still_counts(self):
        daemon, third = self.start_daemon(), Tiny("-Wl,-z,now")
        daemon.lbrctl("push", "--binary", self.tiny.elf, self.traces)
        data = self.recorded((self.other, self.tiny), (third.elf, third))
        self.assertIn("other code", daemon.lbrctl("push", data, status=1).stderr)
        self.assertIn("other code", daemon.lbrctl("push", "--unattended", data).stderr)
        self.assertEqual(self.stored(daemon, self.tiny.build_id), self.tiny.turns(1))
        self.assertEqual(self.stored(daemon, third.build_id), third.turns(1))

    def test_two_files_that_ran_under_one_id_are_not_summed(self):
        daemon, data = self.start_daemon(), self.recorded((self.tiny.elf, self.tiny), (self.other, self.tiny))
        self.assertIn("other code", daemon.lbrctl("push", data, status=1).stderr)
        daemon.lbrctl("push", "--binary", self.tiny.elf, data)
        self.assertEqual(self.stored(daemon, self.tiny.build_id), self.tiny.turns(1))

    def test_what_waits_in_a_spool_is_compared_later(self):
        daemon, spool = self.start_daemon(), ("push", "--spool", self.tmp / "spool", "--retry", "0")
        daemon.lbrctl("add", self.tiny.elf)
        daemon.stop()
        daemon.lbrctl(*spool, "--binary", self.other, self.traces)
        daemon.lbrctl(*spool, "--unattended", self.recorded((self.other, self.tiny)))
        daemon.lbrctl(*spool, "--binary", self.tiny.elf, self.traces)
        daemon.start()
        self.assertIn("other code", daemon.lbrctl(*spool).stderr)
        self.assertEqual(self.stored(daemon, self.tiny.build_id), self.tiny.turns(1))

    def test_a_reader_is_not_given_the_profile_of_a_file_that_the_daemon_finds(self):
        daemon = self.start_daemon(f"[symbols]\nfolders = {self.copy(self.tiny.elf, 'found').parent}\n")
        daemon.lbrctl("push", "--binary-id", self.tiny.build_id, self.traces)
        (daemon.dir / "ingest.sock").unlink()
        with socket.socket(socket.AF_UNIX) as closed:
            closed.bind(str(daemon.dir / "ingest.sock"))
        result = daemon.lbrctl("export", self.other, status=1)
        self.assertEqual((result.text, "other code" in result.stderr), ("", True))
        daemon.lbrctl("export", self.tiny.elf)

    def test_a_recording_of_other_code_with_the_same_id_is_refused(self):
        recording = Recording()
        recording.load(10, self.other, BIAS, inode=True, build_id=self.tiny.build_id)
        recording.sample(10, self.tiny.loop())
        data = self.write("perf.data", recording.file())
        self.assertIn("other code", lbrctl("convert", self.tiny.elf, "-p", data, status=1).stderr)

    def test_a_recording_from_another_machine_needs_a_build_id(self):
        daemon = self.start_daemon()
        for host, inode, build_id, is_taken in (("elsewhere", False, None, False), ("elsewhere", True, None, False),
                                                (None, False, None, False), ("localhost", False, None, False),
                                                ("elsewhere", True, self.tiny.build_id, True)):
            with self.subTest(host=host, inode=inode):
                recording = Recording(host=host)
                recording.load(10, self.tiny.elf, BIAS, inode=inode, build_id=build_id)
                recording.sample(10, self.tiny.loop())
                summary = daemon.lbrctl("push", self.write("perf.data", recording.file()), status=int(not is_taken))
                self.assertEqual(counted(summary.stderr, "kept" if is_taken else "nothing shows"), 3)
                self.assertEqual(self.preagg(self.tiny.elf, recording), self.tiny.turns(1))

    def test_a_token_holds_across_a_bare_build_id_and_its_variant(self):
        bolted, daemon = fixtures.machine().bolted(), self.start_daemon()
        for token, ways in (("a", ((), ("--binary", bolted.elf))), ("b", (("--binary", bolted.elf), ()))):
            first, second = (daemon.lbrctl("push", "--id", token, "-l", f"t={token}", *way, bolted.perf_data).stderr
                             for way in ways)
            self.assertNotIn("stored already", first)
            self.assertSameLines(daemon.lbrctl("export", bolted.elf, "-l", f"t={token}").stdout,
                                 lbrctl("convert", bolted.elf, "-p", bolted.perf_data).stdout)


class SeveralBinaries(Case):
    def push(self, recording, elves, *options, **run_options):
        self.daemon = self.start_daemon()
        named = [word for elf in elves for word in ("--binary", elf)]
        return self.daemon.lbrctl("push", *named, *options, self.write("perf.data", recording.file()), **run_options)

    def test_two_of_one_name_never_both_get_the_same_counts(self):
        ran, idle = Tiny(), Tiny("-Wl,--build-id=md5")
        known, unknown = Recording(), Recording()
        for recording, build_id in (known, ran.build_id), (unknown, None):
            recording.load(10, ran.elf, BIAS, "/gone/tiny", build_id=build_id)
            recording.sample(10, ran.loop())
        for elves in itertools.permutations((ran.elf, idle.elf)):
            self.assertIn("is taken for", self.push(known, elves, "--ignore-build-id").stderr)
            self.assertEqual(set(self.daemon.lbrctl("export", ran.elf, "--format=preagg").text.splitlines()),
                             ran.turns(1))
            self.daemon.lbrctl("export", idle.elf, "--format=preagg", status=1)
        for options in (), ("--ignore-build-id",):
            self.assertIn("could be either", self.push(unknown, (ran.elf, idle.elf), *options, status=1).stderr)

    def test_one_that_is_known_leaves_its_namesake_to_the_other(self):
        first, second = Tiny(), Tiny("-Wl,--build-id=md5")
        recording = Recording()
        for pid, build_id in (10, first.build_id), (20, "ab" * 20):
            recording.load(pid, first.elf, BIAS, f"/gone/{pid}/tiny", build_id=build_id)
        for pid in 10, 20, 20:
            recording.sample(pid, first.loop())
        self.push(recording, (first.elf, second.elf), "--ignore-build-id")
        for tiny, turns in (first, 1), (second, 2):
            self.assertEqual(set(self.daemon.lbrctl("export", tiny.elf, "--format=preagg").text.splitlines()),
                             tiny.turns(turns))

    def test_two_variants_are_refused_if_only_their_build_id_was_recorded(self):
        one, other = fixtures.machine().bolted(), fixtures.machine().bolted("-reorder-blocks=reverse")
        branch, target = re.search(r"^T ([1-9a-f]\w*) ([1-9a-f]\w*) ", one.exact.read_text(), re.M).groups()
        recording = Recording()
        recording.load(10, one.elf, BIAS, "/gone/app", build_id=one.build_id)
        recording.sample(10, [(BIAS + int(branch, 16), BIAS + int(target, 16))])
        self.assertIn("could be either", self.push(recording, (one.elf, other.elf), status=1).stderr)


class Layouts(Case):
    def test_addresses_follow_the_file_that_ran_after_patchelf(self):
        tiny = Tiny("-no-pie")
        shipped = self.copy(tiny.elf, "shipped", "patchelf", "--set-rpath", "/opt/lib" * 600)
        self.assertNotEqual(code_segments(shipped), code_segments(tiny.elf))
        for ran, named in ((shipped, tiny.elf), (tiny.elf, shipped)):
            for path in (None, "/gone/tiny"):
                recording = Recording()
                recording.load(10, ran, 0, path, inode=not path, build_id=tiny.build_id)
                recording.sample(10, tiny.loop(0))
                self.assertEqual(self.preagg(named, recording), tiny.turns(1))

    def test_position_independent_code_is_placed_by_its_size_or_not_at_all(self):
        tiny = Tiny()
        (address, offset, _), = code_segments(tiny.elf)
        for size in (4096, 8192):
            recording = Recording()
            recording.mmap(10, "/gone/tiny", BIAS + address, size, offset + 8192)
            recording.build_ids["/gone/tiny"] = bytes.fromhex(tiny.build_id)
            recording.sample(10, tiny.loop())
            if size == 4096:
                self.assertEqual(self.preagg(tiny.elf, recording), tiny.turns(1))
            else:
                refusal = lbrctl("convert", tiny.elf, "-p", "-", input=recording.file(), status=1).stderr
                self.assertEqual(counted(refusal, "the file that ran was laid out"), 3)

    def test_two_layouts_under_one_name_are_refused(self):
        tiny, recording = Tiny("-no-pie"), Recording()
        for pid, elf in enumerate((tiny.elf, self.copy(tiny.elf, "shipped", "patchelf", "--set-rpath", "/x" * 99)), 10):
            recording.load(pid, elf, 0, "/gone/tiny", build_id=tiny.build_id)
            recording.sample(pid, tiny.loop(0))
        self.assertIn("laid out", lbrctl("convert", tiny.elf, "-p", "-", input=recording.file(), status=1).stderr)


class MovedText(Case):
    def test_a_library_keeps_a_copy_of_its_text_but_not_what_takes_its_place(self):
        tiny = Tiny()
        (address, _, _), = code_segments(tiny.elf)
        for path, start, size, is_copy in (("//anon", address, 4096, True), ("/memfd:x (deleted)", address, 4096, True),
                                           ("//anon", 0, 65536, False), ("/memfd:jit (deleted)", 0, 8192, False)):
            recording = Recording()
            recording.load(10, fixtures.machine().elf, OTHER_BIAS)
            recording.load(10, tiny.elf, BIAS)
            recording.sample(10, tiny.loop())
            recording.mmap(10, path, BIAS + start, size)
            recording.sample(10, tiny.loop())
            self.assertEqual(self.preagg(tiny.elf, recording), tiny.turns(1 + is_copy))

    @unittest.skipUnless(can_record(), "this kernel does not let perf record")
    def test_real_programs_before_and_after_perf_attaches(self):
        def samples(result):
            return counted(result.stderr, "kept"), counted(result.stderr, "in no mapped file")

        data, daemon = self.tmp / "perf.data", self.start_daemon()
        record = ("perf", "record", "-q", "-N", "--no-bpf-event", "-e", "cpu-clock:u", "-o", data)
        for flag, memory, head, tail in (("-pie", "anon", 0, 0), ("-no-pie", "memfd", 0, 0), ("-pie", "memfd", 2, 0),
                                         ("-pie", "anon", 0, 3), ("-no-pie", "anon", 1, 1)):
            elf = fixtures.build("mover", {"mover.c": MOVER}, "gcc", "-O1", "-fno-toplevel-reorder", flag).elf
            symbol = re.search(r"^hot T (.*)", run("nm", "-P", elf).text, re.M)[1]
            hot, size = (int(word, 16) for word in symbol.split())
            command = [elf, memory, str(head), str(tail)]
            with self.subTest(command=command[1:], flag=flag):
                run(*record, *command, "20000000")
                results = [lbrctl("convert", elf, "-p", data, "--format", "preagg")]
                with subprocess.Popen([*command, str(10**12)], stdout=subprocess.PIPE) as process:
                    self.addCleanup(process.kill)
                    process.stdout.readline()
                    run(*record, "-p", str(process.pid), "--", "sleep", "0.2")
                    pushed = samples(daemon.lbrctl("push", data))
                    process.kill()
                results.append(lbrctl("convert", elf, "-p", data, "--format", "preagg"))
                self.assertEqual(pushed, samples(results[1]))
                for result in results:
                    kept, lost = samples(result)
                    in_hot = sum(int(count) for address, count in re.findall(r"^S (\w+) (\d+)", result.text, re.M)
                                 if 0 <= int(address, 16) - hot < size)
                    self.assertEqual(lost, 0)
                    self.assertGreater(in_hot, 0.8 * kept)


class Records(Case):
    def setUp(self):
        self.tiny, self.recording = Tiny(), Recording()

    def test_wrong_path_branches_give_no_edge_and_break_no_run(self):
        newest, middle, oldest = self.tiny.loop()
        wrong = (BIAS + self.tiny.jump_back, BIAS + self.tiny.leaf, PREDICTED | WRONG_PATH)
        self.recording.load(10, self.tiny.elf, BIAS)
        self.recording.sample(10, [wrong, (*newest, PREDICTED | 3 * WRONG_PATH), wrong, wrong,
                                   (*middle, PREDICTED | 2 * WRONG_PATH), oldest])
        self.assertEqual(self.preagg(self.tiny.elf, self.recording), self.tiny.turns(1))
        summary = lbrctl("convert", self.tiny.elf, "-p", self.tmp / "perf.data").stderr
        self.assertEqual(counted(summary, "on a wrong"), 3)

    def test_a_damaged_table_of_build_ids_costs_only_the_table(self):
        self.recording.load(10, self.tiny.elf, BIAS, "/gone/renamed", build_id=self.tiny.build_id)
        self.recording.build_ids = {"/first": bytes(range(20))} | self.recording.build_ids
        self.recording.sample(10, self.tiny.loop())
        rows = self.recording.build_id_rows()
        size, = struct.unpack_from("<H", rows, 6)
        self.recording.build_id_rows = lambda: rows[:size] + bytes(36) + rows[size:] + bytes(36)  # perf 6.12
        self.assertEqual(self.preagg(self.tiny.elf, self.recording), self.tiny.turns(1))
        named = self.copy(self.tiny.elf, "named").rename(self.tmp / "renamed")
        for damaged in (rows[:-9], rows[:size] + b"\xff" * 7, bytes(64)):
            self.recording.build_id_rows = lambda: damaged
            self.assertEqual(self.preagg(named, self.recording), self.tiny.turns(1))
            self.assertIn("table of build-ids", lbrctl("convert", named, "-p", self.tmp / "perf.data").stderr)


if __name__ == "__main__":
    harness.main()
