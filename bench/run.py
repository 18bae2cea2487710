"""Times lbrd beside its peers in one run, and prints Markdown. docs/benchmarks.md has the method.

Nothing else should run meanwhile. The exit status is 1 if an output disagrees with the peer's.
"""
import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

import compilers
import exports
import fleet
import formats
import ingestion
import kernel
import pipelines
import quality
import scaling
import store
from measure import Bench, run

CASES = ("sqlite", "sqlite-bat", "sqlite-arm64", "sqlite-3.46", "sqlite-renamed", "python", "clang", "clang-bat",
         "clang-changed")
# Debian's unstripped programs, from python3.11-dbg and libstdc++6-12-dbg.
UNTUNED = [Path("/usr/bin/python3.11d"), Path("/usr/lib/x86_64-linux-gnu/debug/libstdc++.so.6")]


def main() -> int:
    parts: dict[str, Callable[[Bench], None]] = {
        "exports": lambda bench: exports.exports(bench, args.elf or UNTUNED),
        "recordings": exports.recordings,
        "onto": exports.carrying,
        "peers": formats.with_peers,
        "commands": formats.formats,
        "compilers": compilers.compilers,
        "loop": compilers.loop,
        "merge": pipelines.merging,
        "ingest": ingestion.ingest,
        "remote": ingestion.remote,
        "scaling": scaling.scaling,
        "far": store.far_database,
        "many": store.many_binaries,
        "blend": fleet.blend,
        "shares": fleet.shares,
        "year": fleet.year,
        "quality": quality.everything,
    }
    known = parts | quality.PARTS | {"kernel": kernel.kernel}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help="the build directory")
    parser.add_argument("--corpus", type=Path, required=True, help="made there if it is missing")
    parser.add_argument("--elf", type=Path, action="append", help="an unstripped program to time with made-up traces")
    parser.add_argument("--case", action="append", default=[], help="score only this program of the corpus")
    parser.add_argument("parts", nargs="*", metavar="PART",
                        help=f"any of {', '.join(parts)}, by default all; kernel; "
                             f"or of quality's: {', '.join(quality.PARTS)}")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(known):
        parser.error(f"there is no part {', '.join(unknown)}")
    run(exports.TOOLS / "make-corpus", args.corpus, *CASES)
    with tempfile.TemporaryDirectory(dir=args.corpus) as scratch:
        bench = Bench(args.build.resolve(), args.corpus.resolve(), Path(scratch).resolve(), args.case)
        for part in args.parts or parts:
            known[part](bench)
        return int(bench.disagreements > 0)


raise SystemExit(main())
