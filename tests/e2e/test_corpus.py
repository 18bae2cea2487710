"""The real programs of tools/make-corpus, with perf2bolt's answers. Too large for `make check`:

    LBRD_CORPUS=DIR python3 tests/e2e/test_corpus.py
"""
import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lib import bolt, harness
from lib.bolt import Fdata, yaml_functions
from lib.harness import SOURCE, convert, lbrctl, run

CORPUS = Path(os.environ["LBRD_CORPUS"])
SAME_BYTES = ("lua.relocs", "index.relocs", "python.relocs", "sqlite", "sqlite-3.51", "clang", "sqlite-bat",
              "clang-bat", "sqlite-arm64")


def binary(name):
    return CORPUS / name.removesuffix(".relocs") / name


def beside(name, file):
    return binary(name).with_name(file)


class Corpus(harness.TestCase):
    def test_same_bytes(self):
        daemon = self.start_daemon()
        for name in SAME_BYTES:
            for kind in ("exact", "sampled"):
                with self.subTest(name=name, kind=kind):
                    profile, want = beside(name, f"{kind}.preagg"), beside(name, f"{kind}.fdata").read_bytes()
                    self.assertTrue(convert(binary(name), profile).stdout == want)
                    daemon.lbrctl("push", "--binary", binary(name), "-l", f"kind={kind}", profile)
                    self.assertTrue(daemon.lbrctl("export", binary(name), "-l", f"kind={kind}").stdout == want)

    def test_without_relocations(self):
        for name in ("lua", "index", "python"):
            for kind in ("exact", "sampled"):
                with self.subTest(name=name, kind=kind):
                    profile = beside(name, f"{kind}.preagg")
                    got = self.write("got", convert(binary(name), profile).stdout)
                    peer = bolt.perf2bolt(binary(name), profile)
                    self.assertLessEqual(set(peer.splitlines()), set(got.read_bytes().splitlines()))
                    twin = beside(name, f"{kind}.fdata")
                    print(name, kind, run(SOURCE / "tools/compare-fdata", twin, got, "--min=99.5", "--show=0").text)
                    self.assertEqual(bolt.llvm_bolt(binary(name), got).stale, 0)

    def test_many_senders_and_a_restart(self):
        daemon = self.start_daemon()
        lines = beside("sqlite", "exact.preagg").read_text().splitlines(True)

        def push(part):
            daemon.lbrctl("push", "--binary", binary("sqlite"), "-", input="".join(lines[part::16]))

        with ThreadPoolExecutor(8) as pool:
            list(pool.map(push, range(8)))
            later = pool.map(push, range(8, 16))
            daemon.restart()
            list(later)
        got = daemon.lbrctl("export", "sqlite").stdout
        self.assertSameLines(got, beside("sqlite", "exact.fdata").read_bytes())
        bolt.llvm_bolt(binary("sqlite"), got, *bolt.OPTIMIZE, output=self.tmp / "optimised")
        queries = (SOURCE / "tools/workloads/shop.sql").read_bytes()
        self.assertEqual(run(self.tmp / "optimised", input=queries).stdout, run(binary("sqlite"), input=queries).stdout)

    def test_a_little_of_another_build(self):
        own = beside("sqlite-3.51", "exact.preagg").read_text()
        for other in ("sqlite-3.50", "sqlite-3.46"):
            foreign = re.findall(r"^([TR] \w+ \w+ \w+) (\d+)", beside(other, "exact.preagg").read_text(), re.M)
            mixed = own + "".join(f"{trace} {int(count) // 1000 + 1}\n" for trace, count in foreign)
            got = convert(binary("sqlite-3.51"), mixed).stdout
            self.assertEqual(bolt.llvm_bolt(binary("sqlite-3.51"), got).stale, 0)

    def test_yaml(self):
        for name in ("sqlite-bat", "clang-bat"):
            profile = beside(name, "sampled.preagg")
            got = convert(binary(name), profile, "--format=yaml").stdout
            covered = set(re.findall(r" hot (\S+)", lbrctl("bat", binary(name)).text))
            want = yaml_functions(bolt.perf2bolt(binary(name), profile, "-profile-format=yaml"))
            self.assertSameLines("\n".join(yaml_functions(got).values()),
                                 "\n".join(body for function, body in want.items() if function in covered))
            self.assertGreater(bolt.llvm_bolt(binary(name.removesuffix("-bat")), got).profiled, 500)

    def test_imputed_runs(self):
        for name in ("sqlite", "sqlite-bat", "sqlite-arm64", "python.relocs", "clang-bat"):
            with self.subTest(name):
                profile = beside(name, "sampled.preagg")
                self.assertSameLines(convert(binary(name), profile, "--impute").stdout,
                                     bolt.perf2bolt(binary(name), profile, "-impute-trace-fall-through"))

    def test_plain_samples(self):
        """The peer misplaces samples in cold fragments, so those are left out."""
        for name in ("sqlite", "sqlite-bat", "sqlite-arm64"):
            cold = re.search(r"\.text\.cold +PROGBITS +(\w+)", run("readelf", "-SW", binary(name)).text)
            ends = re.findall(r"^T \w+ \w+ (\w+) (\d+)", beside(name, "sampled.preagg").read_text(), re.M)
            profile = self.write("s", "E cycles\n" + "".join(
                f"S {at} {count}\n" for at, count in ends if not cold or int(at, 16) < int(cold[1], 16)))
            got = Fdata(convert(binary(name), profile, "--no-infer").stdout)
            want = Fdata(bolt.perf2bolt(binary(name), profile, "-ba"))
            self.assertEqual((sorted(got.headers), got.samples), (sorted(want.headers), want.samples))


if __name__ == "__main__":
    harness.main()
