"""Stored binaries: uploads in any order, files found in folders and by debuginfod, BOLTed variants."""
import http.client
import re
import shutil
import subprocess
import time
from pathlib import Path

from lib import bolt, fixtures, harness
from lib.harness import batch, lbrctl, run

OTHER_LAYOUT = ("-reorder-blocks=reverse", "-reorder-functions=exec-count")

# debuginfod has no option for its address, and would listen on all.
BIND_TO_LOOPBACK = """
#include <arpa/inet.h>
#include <sys/syscall.h>
#include <unistd.h>

int bind(int fd, const struct sockaddr *address, socklen_t length)
{
    if (address->sa_family == AF_INET)
        inet_pton(AF_INET, "127.0.0.1", &((struct sockaddr_in *)address)->sin_addr);
    if (address->sa_family == AF_INET6)
        inet_pton(AF_INET6, "::ffff:127.0.0.1", &((struct sockaddr_in6 *)address)->sin6_addr);
    return syscall(SYS_bind, fd, address, length);
}
"""


def id_of(elf):
    return lbrctl("id", elf).text.split()[0]


class Case(harness.TestCase):
    def split(self, program, name):
        """A stripped copy and a debug file, each alone in a folder."""
        stripped, debug = self.tmp / f"{name}-code" / name, self.tmp / f"{name}-debug" / f"{name}.debug"
        for path in (stripped, debug):
            path.parent.mkdir()
        run("llvm-objcopy-22", "--only-keep-debug", program.elf, debug)
        run("llvm-strip-22", program.elf, "-o", stripped)
        run("llvm-objcopy-22", f"--add-gnu-debuglink={debug}", stripped)
        return stripped, debug

    def push(self, daemon, program, *attributes, binary_id=None):
        with daemon.ingest() as ingest:
            reply = ingest.ask(batch(binary_id or id_of(program.elf), program.exact.read_bytes(), *attributes))
        self.assertRegex(reply, "^OK")

    def assertExports(self, daemon, program, *args):
        result = daemon.lbrctl("export", id_of(program.elf), *args)
        self.assertSameLines(result.stdout, program.answer(program.exact))
        return result.stderr


class Uploads(Case):
    def test_a_stripped_file_is_completed_in_either_order(self):
        for name, program in (("plain", fixtures.machine()), ("bolted", fixtures.machine().bolted())):
            stripped, debug = self.split(program, name)
            for first, second in ((stripped, debug), (debug, stripped), (stripped, program.elf)):
                with self.subTest(first=first.name, second=second.name), harness.Daemon() as daemon:
                    self.push(daemon, program)
                    self.assertIn(" no file ", daemon.lbrctl("list").text)
                    daemon.lbrctl("add", first)
                    self.assertIn(" debug only " if first == debug else " stripped ", daemon.lbrctl("list").text)
                    self.assertIn("lbrctl add", daemon.lbrctl("export", id_of(program.elf), status=1).stderr)
                    daemon.lbrctl("add", second)
                    self.assertExports(daemon, program)
                    self.assertEqual([binary["state"] for binary in daemon.lbrctl("list", "--json").json()],
                                     ["bolted" if name == "bolted" else "relocs"])

    def test_push_and_export_complete_a_stripped_file(self):
        program = fixtures.machine()
        stripped, _ = self.split(program, "machine")
        for command in (("push", "-l", "a=b", program.exact, "--binary"), ("export",)):
            daemon = self.start_daemon()
            daemon.lbrctl("push", "--binary", stripped, "-l", "a=c", program.exact)
            daemon.lbrctl(*command, program.elf)
            self.assertExports(daemon, program, "-l", "a=c")
            for elf in (stripped, program.elf):
                daemon.lbrctl(*command, elf)
            self.assertEqual(daemon.metric("lbrd_uploads_stored_total"), 2)

    def test_an_upload_is_verified_and_replaces_no_code(self):
        program, daemon = fixtures.machine(), self.start_daemon()
        forged = fixtures.machine("gcc", "-O1", f"-Wl,--build-id=0x{program.build_id}")
        self.push(daemon, program)
        with daemon.ingest() as ingest:
            def upload(path):
                return ingest.ask(f"UPLOAD {program.build_id} {path.stat().st_size} x\n".encode() + path.read_bytes())

            self.assertRegex(upload(fixtures.machine("gcc", "-O1").elf), "^ERROR .*the file's id is")
            self.assertRegex(upload(program.exact), "^ERROR .*ELF")
            self.assertEqual(ingest.ask(f"HAVE {program.build_id}\n"), "OK no")
            self.assertRegex(upload(program.elf), "^OK")
            self.assertRegex(upload(forged.elf), "^ERROR .*other code")
        self.assertExports(daemon, program)

    def test_a_wrong_debug_file_that_came_first_gives_way(self):
        program, daemon = fixtures.machine(), self.start_daemon()
        _, wrong = self.split(fixtures.machine("gcc", "-O1", f"-Wl,--build-id=0x{program.build_id}"), "wrong")
        stripped, debug = self.split(program, "right")
        self.push(daemon, program)
        daemon.lbrctl("add", wrong, stripped)
        self.assertIn("stripped", daemon.lbrctl("export", program.build_id, status=1).stderr)
        daemon.lbrctl("add", debug)
        self.assertExports(daemon, program)

    def test_a_debug_file_goes_only_to_its_own_variant(self):
        variants = fixtures.machine().bolted(), fixtures.machine().bolted(*OTHER_LAYOUT)
        (code_a, debug_a), (code_b, debug_b) = self.split(variants[0], "a"), self.split(variants[1], "b")
        daemon = self.start_daemon()
        daemon.lbrctl("add", code_a)
        self.assertIn("does not belong", daemon.lbrctl("add", debug_b, status=1).stderr)
        daemon.lbrctl("add", code_b, debug_b, debug_a)
        debug_first = self.start_daemon()
        debug_first.lbrctl("add", debug_a, debug_b, code_b, code_a)
        for each in (daemon, debug_first):
            for variant in variants:
                self.push(each, variant)
                self.assertExports(each, variant)


class Finding(Case):
    def start_debuginfod(self, folder, *paths):
        port = harness.free_port()
        confiner = self.tmp / "loopback.so"
        run("gcc", "-shared", "-fPIC", "-o", confiner, self.write("loopback.c", BIND_TO_LOOPBACK))
        server = subprocess.Popen(["debuginfod", "-F", folder, "-p", str(port), "-d", ":memory:"],
                                  env=harness.environment({"LD_PRELOAD": confiner}),
                                  stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        self.addCleanup(server.wait)
        self.addCleanup(server.kill)

        def has_indexed(path):
            connection = http.client.HTTPConnection("127.0.0.1", port)
            try:
                connection.request("GET", f"/buildid/{path}")
                return connection.getresponse().status == 200
            except ConnectionError:
                return False
            finally:
                connection.close()

        harness.wait_until(lambda: all(map(has_indexed, paths)), "debuginfod")
        sockets = [line.split() for table in Path("/proc/net").glob("tcp*") for line in table.read_text().splitlines()]
        listening = {local[-13:] for _, local, _, state, *_ in sockets if state == "0A" and local[-4:] == f"{port:04X}"}
        self.assertEqual(listening, {f"0100007F:{port:04X}"})
        return f"http://127.0.0.1:{port}"

    def test_folders(self):
        program, bolted = fixtures.machine(), fixtures.machine().bolted()
        stripped, debug = self.split(program, "plain")
        bolted_stripped, _ = self.split(bolted, "bolted")
        self.split(fixtures.machine().bolted(*OTHER_LAYOUT), "another")
        tree = self.tmp / "tree/.build-id" / program.build_id[:2]
        tree.mkdir(parents=True)
        (tree / program.build_id[2:]).symlink_to(stripped)
        shutil.copy(debug, tree / f"{program.build_id[2:]}.debug")

        daemon = self.start_daemon(f"[symbols]\nfolders = {self.tmp}/none:{self.tmp}/tree\n")
        self.push(daemon, program)
        self.assertExports(daemon, program)
        self.assertEqual(daemon.lbrctl("list", "--json").json()[0]["name"], "plain")

        daemon = self.start_daemon(f"[symbols]\nfolders = {self.tmp}\n")
        self.push(daemon, bolted, binary_id=bolted.build_id)
        self.assertExports(daemon, bolted)
        bolted_stripped.write_bytes(b"")
        self.assertExports(daemon, bolted)

    def test_a_debug_link_serves_where_there_is_no_build_id(self):
        program = fixtures.machine("gcc", "-Wl,--build-id=none")
        stripped, debug = self.split(program, "machine")
        daemon = self.start_daemon(f"[symbols]\nfolders = {debug.parent}\n")
        daemon.lbrctl("push", "--binary", stripped, program.exact)
        self.assertExports(daemon, program)

    def test_debuginfod_gives_dwarf_and_its_supplement(self):
        program = fixtures.machine("gcc", "-g")
        stripped, debug = self.split(program, "plain")
        twin = shutil.copy(debug, self.tmp / "twin")
        run("dwz", "-m", debug.with_name("common.dwz"), "-M", "common.dwz", debug, twin)
        run("strip", "--strip-debug", program.elf, "-o", stripped)
        supplement = fixtures.Program(debug.with_name("common.dwz"))
        url = self.start_debuginfod(debug.parent, *(f"{each.build_id}/debuginfo" for each in (program, supplement)))
        daemon = self.start_daemon(f"[symbols]\ndebuginfod = {url}\n")
        daemon.lbrctl("push", "--binary", stripped, program.exact)
        self.assertSameLines(daemon.lbrctl("export", "--format", "llvm-text").stdout,
                             harness.convert(program.elf, program.exact, "--format", "llvm-text").stdout)

    def test_debuginfod_is_asked_only_when_configured(self):
        program = fixtures.machine("gcc", "-g")
        without_dwarf = fixtures.machine()
        self.split(program, "plain")
        shutil.copy(without_dwarf.elf, self.tmp)
        url = self.start_debuginfod(self.tmp, f"{program.build_id}/debuginfo", f"{program.build_id}/executable",
                                    f"{without_dwarf.build_id}/executable")
        daemon = self.start_daemon(env={"DEBUGINFOD_URLS": url})
        self.push(daemon, program)
        self.assertIn("no ELF file", daemon.lbrctl("export", status=1).stderr)
        daemon.configure(f"[symbols]\ndebuginfod = http://127.0.0.1:{harness.free_port()} {url}\n")
        daemon.restart()
        self.assertExports(daemon, program)
        self.assertEqual(daemon.lbrctl("list", "--json").json()[0]["name"], "plain")
        stripped = daemon.home / "stripped"
        run("strip", without_dwarf.elf, "-o", stripped)
        daemon.lbrctl("push", "--binary", stripped, without_dwarf.exact)
        self.assertExports(daemon, without_dwarf)
        self.push(daemon, program, binary_id="abcd")
        self.assertIn("no ELF file", daemon.lbrctl("export", "abcd", status=1).stderr)


class Variants(Case):
    def setUp(self):
        self.original = fixtures.machine()
        self.a, self.b = self.original.bolted(), self.original.bolted(*OTHER_LAYOUT)
        self.bare = self.a.build_id
        self.daemon = self.start_daemon()

    def assertIsSumOfVariants(self, data):
        a, b = (bolt.Fdata(variant.answer(variant.exact)) for variant in (self.a, self.b))
        got = bolt.Fdata(data)
        self.assertEqual(got.headers, ["boltedcollection"])
        self.assertEqual({edge: counts.count for edge, counts in got.branches.items()},
                         {edge: sum(each.branches[edge].count for each in (a, b) if edge in each.branches)
                          for edge in {*a.branches, *b.branches}})

    def test_two_variants_give_two_exports_and_the_original_their_sum(self):
        for variant in (self.a, self.b):
            self.daemon.lbrctl("push", "--binary", variant.elf, variant.exact)
        for variant in (self.a, self.b):
            self.assertExports(self.daemon, variant)
        summed = self.daemon.lbrctl("export", self.original.elf).stdout
        self.assertIsSumOfVariants(summed)
        self.assertEqual(bolt.llvm_bolt(self.original.elf, summed, *bolt.OPTIMIZE).stale, 0)
        self.daemon.lbrctl("export", self.original.elf, "--format", "preagg", status=1)

        self.push(self.daemon, self.original)
        blended = self.daemon.lbrctl("export", self.original.elf)
        self.assertEqual(len(re.findall("^used ", blended.stderr, re.M)), 3)
        self.assertEqual(bolt.llvm_bolt(self.original.elf, blended.stdout, *bolt.OPTIMIZE).stale, 0)

    def test_traces_under_the_bare_build_id_go_to_the_variant_that_they_fit(self):
        now = int(time.time())
        for first, second in (("label.hosts=a", "label.hosts=b"), (f"time={now - 3600}", f"time={now}")):
            daemon = self.start_daemon()
            self.push(daemon, self.a, first, binary_id=self.bare)
            self.push(daemon, self.b, second, binary_id=self.bare)
            self.assertIn("lbrctl add", daemon.lbrctl("export", self.original.elf, status=1).stderr)
            daemon.lbrctl("add", self.a.elf)
            self.assertRegex(self.assertExports(daemon, self.a), "left out .* 1 batch .* no BOLTed file")
            daemon.lbrctl("add", self.b.elf)
            self.assertRegex(self.assertExports(daemon, self.b), f"left out .* 1 batch .* {id_of(self.a.elf)}")
            self.assertIsSumOfVariants(daemon.lbrctl("export", self.original.elf).stdout)
            self.assertIsSumOfVariants(daemon.lbrctl("export", self.bare).stdout)

    def test_one_window_among_many_is_not_taken_for_the_other_variant(self):
        now, odd_one = int(time.time()), 23
        for age in range(60):
            variant, weight = (self.b, 1) if age == odd_one else (self.a, 1000)
            self.push(self.daemon, variant, f"time={now - age * 7200}", f"weight={weight}", binary_id=self.bare)
        want = {edge: 59000 * each.count for edge, each in bolt.Fdata(self.a.answer(self.a.exact)).branches.items()}
        for added in (self.a, self.b):
            self.daemon.lbrctl("add", added.elf)
            result = self.daemon.lbrctl("export", self.a.elf)
            self.assertEqual({edge: each.count for edge, each in bolt.Fdata(result.stdout).branches.items()}, want)
            self.assertRegex(result.stderr, "left out .* 1 batch")
        self.assertExports(self.daemon, self.b)
        self.assertNotIn("left out", self.daemon.lbrctl("export", self.a.elf, "--since", "40h").stderr)

    def test_the_wrong_variant_gets_nothing(self):
        self.push(self.daemon, self.a, binary_id=self.bare)
        self.assertIn("nothing to export", self.daemon.lbrctl("export", self.b.elf, status=1).stderr)

    def test_ids_one_bit_apart_stay_apart(self):
        neighbour = fixtures.machine("gcc", "-O1", f"-Wl,--build-id=0x{self.bare}")
        self.daemon.lbrctl("push", "--binary", neighbour.elf, neighbour.exact)
        self.assertIn("has no traces", self.daemon.lbrctl("export", self.original.elf, status=1).stderr)
        self.assertExports(self.daemon, neighbour)

    def test_onto_needs_the_original_of_a_bolted_source(self):
        self.daemon.lbrctl("push", "--binary", self.a.elf, self.a.exact)
        error = self.daemon.lbrctl("export", self.a.elf, "--onto", fixtures.machine("gcc", "-O1").elf, status=1).stderr
        self.assertRegex(error, f"{self.original.build_id}.*lbrctl add")

    def test_onto_alone_takes_every_build_of_the_program_and_no_other(self):
        target, older = fixtures.machine("gcc", "-g"), fixtures.machine("gcc", "-fno-plt")
        foreign = fixtures.machine(fixtures.AARCH64_GCC)
        for program in (self.a, older, foreign, fixtures.shapes()):
            self.daemon.lbrctl("push", "--binary", program.elf, "-l", "service=web", program.exact)
        self.daemon.lbrctl("push", "--binary", self.b.elf, "-l", "service=test", self.b.exact)
        self.daemon.lbrctl("add", self.original.elf)
        summary = self.daemon.lbrctl("export", "--onto", target.elf, "-l", "service=web").stderr
        used = {line.split()[3].strip("():") for line in summary.splitlines() if line.startswith("used ")}
        self.assertEqual(used, {id_of(self.a.elf), older.build_id})
        self.assertRegex(summary, f"left out .*{foreign.build_id}")


if __name__ == "__main__":
    harness.main()
