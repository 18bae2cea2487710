"""Summing fdata, beside merge-fdata."""
import shutil

from exports import compare
from measure import Bench, heading, timed

INPUTS = (("clang", "sampled.fdata", 40), ("sqlite", "exact.fdata", 1000))


def merging(bench: Bench) -> None:
    heading("Merging fdata", "Files", "lbrd", "merge-fdata", "Faster", "Memory", "Output")
    want, got, folder = bench.scratch / "want", bench.scratch / "got", bench.scratch / "runs"
    for name, profile, copies in INPUTS:
        folder.mkdir()
        for number in range(copies):
            shutil.copyfile(bench.corpus / name / profile, folder / f"{number}.fdata")
        theirs = timed("merge-fdata-22", folder, "-o", want)
        ours = timed(bench.lbrctl, "merge", folder, "-o", got)
        agrees = sorted(want.read_bytes().splitlines()) == got.read_bytes().splitlines()
        compare(bench, f"{copies} of {name}'s {profile}", ours, theirs, bench.verdict(agrees, "same records"))
        shutil.rmtree(folder)
