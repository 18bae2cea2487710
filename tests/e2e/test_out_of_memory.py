"""Whichever allocation of an export, a view or a page fails, the reply is right or is an error.

The programs are in C, because a C++ name that cannot be demangled is shown as it is. A request
is repeated for each of its allocations, so most tests use a very small program.
"""
import http.client
import itertools
import re
import time

from lib import faults, fixtures, harness

# What differs between two right pages.
CHANGING = re.compile(rb"nonce(-|=')\w+|Report of [^<]*")

# A loop, an inlined call, a direct and an indirect one.
SMALL = """
static int square(int value) { return value * value; }

int (*pointer)(int) = square;

static int inlined(int value) { return value & 3 ? pointer(value) : 0; }

__attribute__((noinline)) int called(int value) { return inlined(value); }

int main(int argc, char **argv)
{
    volatile int sum = 0;

    for (int i = 0; i < 100 * argc; i++)
        sum += called(i);
    return 0;
}
"""


def small(*flags):
    return fixtures.build("small", {"small.c": SMALL}, "clang-22", "-Os", *flags)


class EachAllocation:
    """Tests for a class that has CONFIG and settle()."""

    def setUp(self):
        self.daemon, self.control = faults.start(self, self.CONFIG, LBRD_FAULTS_SPARE_LIBEVENT=1,
                                                 LBRD_FAULTS_ONCE_A_CALL=1)
        self.judge = self.start_daemon()

    def push(self, program, profile=None, *options):
        for daemon in (self.daemon, self.judge):
            daemon.lbrctl("push", "--binary", program.elf, "-l", "zone=a", *options, profile or program.exact)
        return f"/binaries/{harness.lbrctl('id', program.elf).text.split()[0]}"

    def fail_each(self, *targets):
        """Fails the first allocation of a request, then the second, until a request meets no fault."""
        for target in targets:
            want, errors = self.judge.get(target), 0
            self.assertEqual(want.status, 200, want.text)
            self.settle(target)
            for n in itertools.count(1):
                self.control[faults.ALLOCATIONS] = n
                try:
                    got = self.daemon.get(target)
                except (ConnectionError, http.client.HTTPException):
                    got = None
                is_last, self.control[faults.ALLOCATIONS] = self.control[faults.ALLOCATIONS] > 0, 0
                if not is_last and (not got or got.status >= 500):
                    errors += 1
                    continue
                with self.subTest(target, allocation=n):
                    self.assertEqual(got and got.status, 200)
                    self.assertSameLines(CHANGING.sub(b"", got.body), CHANGING.sub(b"", want.body))
                if is_last:
                    break
                self.settle(target)
            self.assertGreater(errors, n // 2, target)

    def test_formats(self):
        binary = self.push(small())
        formats = "fdata", "preagg", "llvm-profgen", "autofdo", "call-graph", "symbol-order"
        self.fail_each(*(f"/v1{binary}/profile?format={name}" for name in formats))

    def test_jump_tables_cold_parts_and_plt(self):
        program = fixtures.machine()
        binary = self.push(program, program.sampled)
        self.fail_each(*(f"/v1{binary}/profile?format={name}" for name in ("symbol-order", "autofdo")),
                       f"/v1{binary}/annotate?function=interpret")

    def test_source_lines(self):
        program, probed = small("-g"), small("-fpseudo-probe-for-profiling")
        plain, bolted, probed = (self.push(each) for each in (program, program.bolted(), probed))
        self.fail_each(*(f"/v1{binary}/profile?format=llvm-text" for binary in (plain, probed)),
                       f"/v1{bolted}/annotate?function=called&format=json")

    def test_samples(self):
        program = small("-O0")
        places = sorted({line.split()[2] for line in program.exact.read_text().splitlines() if line[0] == "T"})
        binary = self.push(program, self.write("samples", "".join(f"S {place} 3\n" for place in places)))
        self.fail_each(f"/v1{binary}/profile")

    def test_translation(self):
        program = fixtures.machine().bolted()
        binary = self.push(program, program.sampled)
        self.fail_each(f"/v1{binary}/profile", f"/v1{binary}/profile?format=yaml")

    def test_matching(self):
        old, new = self.push(small()), self.push(small("-O0"))
        self.fail_each(f"/v1{old}/profile?onto={new.split('/')[-1]}", f"/v1{new}/diff?base={old.split('/')[-1]}")

    def test_views(self):
        binary = self.push(small())
        views = ["top?format=json", "annotate?function=main", "annotate?function=called&format=json"]
        views += [f"heatmap?format={name}" for name in ("text", "json", "csv")]
        self.fail_each(*(f"/v1{binary}/{view}" for view in views))

    def test_pages(self):
        """The selection ends in the past, since ages and time axes would otherwise move."""
        now = int(time.time())
        binary, until = self.push(small(), None, "--time", now - 7200), f"until={now - 3600}"
        self.fail_each(f"/?{until}", f"/v1/programs?{until}", f"/binaries?{until}", f"{binary}?{until}",
                       f"{binary}/code?function=main", f"/v1/report?limit=2&{until}")


class WithoutCache(EachAllocation, harness.TestCase):
    """Each request does all of the work, so every allocation has its turn."""
    CONFIG = "[query]\ncache = 0\n"

    def settle(self, target):
        """Has the database connected and the statements prepared. Those allocations are made only
        once, so the count would afterwards step over as many others."""
        self.assertEqual(self.daemon.get(target).status, 200)


class WithCache(EachAllocation, harness.TestCase):
    """What a failed request leaves in the caches must not spoil a later one."""
    CONFIG = ""

    def settle(self, target):
        """The daemon stays as it is, so that what it allocates only once fails too."""


if __name__ == "__main__":
    harness.main()
