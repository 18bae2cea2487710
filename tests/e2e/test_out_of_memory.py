"""Whichever allocation of an export, a view or a page fails, the reply is right or is an error.

The programs are in C, because a C++ name that cannot be demangled is shown as it is.
"""
import http.client
import itertools
import re
import time

from lib import faults, fixtures, harness

# What differs between two right pages.
CHANGING = re.compile(rb"nonce(-|=')\w+|Report of [^<]*")

# A loop, an inlined call and a real one.
SMALL = """
__attribute__((noinline)) int called(int value) { return value * value; }

static int inlined(int value) { return value % 3 ? called(value) : 0; }

int main(int argc, char **argv)
{
    volatile int sum = 0;

    for (int i = 0; i < 100 * argc; i++)
        sum += inlined(i);
    return 0;
}
"""


class EachAllocation:
    """Tests for a class that has CONFIG."""

    def setUp(self):
        self.daemon, self.control = faults.start(self, self.CONFIG, LBRD_FAULTS_SPARE_LIBEVENT=1)
        self.judge = self.start_daemon()

    def push(self, program, profile=None, *options):
        for daemon in (self.daemon, self.judge):
            daemon.lbrctl("push", "--binary", program.elf, "-l", "zone=a", *options, profile or program.sampled)
        return f"/binaries/{harness.lbrctl('id', program.elf).text.split()[0]}"

    def fail_each(self, *targets):
        """Fails the first allocation of a request, then the second, until a request meets no fault."""
        for target in targets:
            want, errors = self.judge.get(target), 0
            self.assertEqual(want.status, 200, want.text)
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
            self.assertGreater(errors, n // 2, target)

    def test_formats(self):
        binary = self.push(fixtures.machine())
        formats = "fdata", "preagg", "llvm-profgen", "autofdo", "call-graph", "symbol-order"
        self.fail_each(*(f"/v1{binary}/profile?format={name}" for name in formats))

    def test_source_lines(self):
        program, probed = (fixtures.build("small", {"small.c": SMALL}, "clang-22", flag)
                           for flag in ("-g", "-fpseudo-probe-for-profiling"))
        plain, bolted, probed = (self.push(each, each.exact) for each in (program, program.bolted(), probed))
        self.fail_each(*(f"/v1{binary}/profile?format=llvm-text" for binary in (plain, probed)),
                       f"/v1{bolted}/annotate?function=main&format=json")

    def test_samples(self):
        program = fixtures.machine()
        places = sorted({line.split()[2] for line in program.sampled.read_text().splitlines() if line[0] == "T"})
        binary = self.push(program, self.write("samples", "".join(f"S {place} 3\n" for place in places)))
        self.fail_each(f"/v1{binary}/profile")

    def test_translation(self):
        binary = self.push(fixtures.machine().bolted())
        self.fail_each(f"/v1{binary}/profile", f"/v1{binary}/profile?format=yaml")

    def test_matching(self):
        old, new = self.push(fixtures.machine()), self.push(fixtures.machine("gcc", "-O1"))
        self.fail_each(f"/v1{old}/profile?onto={new.split('/')[-1]}", f"/v1{new}/diff?base={old.split('/')[-1]}")

    def test_views(self):
        binary = self.push(fixtures.machine())
        views = ["top?format=json", "annotate?function=interpret", "annotate?function=main&format=json"]
        views += [f"heatmap?format={name}" for name in ("text", "json", "csv")]
        self.fail_each(*(f"/v1{binary}/{view}" for view in views))

    def test_pages(self):
        """The selection ends in the past, since ages and time axes would otherwise move."""
        now = int(time.time())
        binary, until = self.push(fixtures.machine(), None, "--time", now - 7200), f"until={now - 3600}"
        self.fail_each(f"/?{until}", f"/v1/programs?{until}", f"/binaries?{until}", f"{binary}?{until}",
                       f"{binary}/code?function=interpret", f"/v1/report?limit=2&{until}")


class WithoutCache(EachAllocation, harness.TestCase):
    """Each request does all of the work, so every allocation has its turn."""
    CONFIG = "[query]\ncache = 0\n"


class WithCache(EachAllocation, harness.TestCase):
    """What a failed request leaves in the caches must not spoil a later one."""
    CONFIG = ""


if __name__ == "__main__":
    harness.main()
