"""The analysis that the daemon saves on disk: it is used, bounded, and safe to damage or delete."""
import os
import sys

from lib import harness
from lib.harness import LBRCTL, SOURCE, convert, run


class SavedAnalysis(harness.TestCase):
    """lbrctl itself is a program that is large enough."""

    def setUp(self):
        lines = run(sys.executable, SOURCE / "tools/make-traces", LBRCTL).stdout.splitlines(True)
        profile = self.write("made-up.preagg", b"".join(lines[::16]))
        self.answer = convert(LBRCTL, profile).stdout
        self.daemon = self.start_daemon()
        self.daemon.lbrctl("push", "--binary", LBRCTL, profile)
        self.folder = self.daemon.dir / "analysis"

    def export_and_restart(self):
        self.assertSameLines(self.daemon.lbrctl("export").stdout, self.answer)
        self.daemon.restart()

    def test_it_is_used_if_it_is_sound_and_made_again_if_not(self):
        self.export_and_restart()
        [file] = self.folder.iterdir()
        saved, link = file.read_bytes(), self.daemon.dir / "same-file"
        os.link(file, link)
        os.utime(file, (1, 1))
        self.export_and_restart()
        self.assertTrue(file.samefile(link))
        self.assertGreater(file.stat().st_mtime, 1)
        for damaged in b"", saved[16:], saved[:-1], bytes([saved[0] ^ 1]) + saved[1:]:
            file.write_bytes(damaged)
            self.export_and_restart()
            self.assertEqual(sorted(file.read_bytes()[:-8]), sorted(saved[:-8]))

    def test_the_least_recently_used_files_make_room(self):
        self.folder.mkdir()
        for number in range(300):
            (self.folder / f"{number:016x}").touch()
            os.utime(self.folder / f"{number:016x}", (number, number))
        self.export_and_restart()
        [saved] = {file.name for file in self.folder.iterdir()} - {f"{number:016x}" for number in range(45, 300)}
        self.assertEqual(len(list(self.folder.iterdir())), 256)
        (self.folder / saved).unlink()
        os.truncate(self.folder / f"{299:016x}", 64 << 20)
        self.export_and_restart()
        self.assertEqual([file.name for file in self.folder.iterdir()], [saved])


if __name__ == "__main__":
    harness.main()
