"""What `make install` leaves, as systemd judges it. tests/stress/service runs it for real."""
import os
import re

from lib import harness
from lib.harness import run


def make(target, destination):
    run("make", "-C", harness.BUILD, target, f"DESTDIR={destination}", env={"MAKEFLAGS": ""})


class Installation(harness.TestCase):
    def setUp(self):
        make("install", self.tmp)
        [self.service] = self.tmp.rglob("lbrd.service")
        self.units = sorted(self.service.parent.iterdir())

    def installed(self, path):
        return self.tmp / os.path.relpath(path, "/")

    def configuration(self):
        return self.installed(re.search(r"^ExecStart=\S+ -c (\S+)$", self.service.read_text(), re.M)[1])

    def test_systemd_finds_no_fault_in_the_units(self):
        # It looks for the programs that they start, which are still under DESTDIR.
        for unit in self.units:
            unit.write_text(re.sub(r"^(Exec\w+=)/(?=\S*lbr)", rf"\1{self.tmp}/", unit.read_text(), flags=re.M))
        run("systemd-analyze", "verify", "--man=no", "--recursive-errors=no", *self.units)

    def test_the_daemon_has_an_exposure_of_at_most_one_and_a_half(self):
        run("systemd-analyze", "security", "--offline=true", "--threshold=15", self.service)

    def test_every_account_that_a_unit_names_is_declared(self):
        [accounts] = self.tmp.rglob("sysusers.d/lbrd.conf")
        planned = run("systemd-sysusers", "--dry-run", f"--root={self.tmp}", accounts).stderr
        for unit in self.units:
            for names in re.findall(r"^\w*(?:User|Groups?)=(lbrd.*)", unit.read_text(), re.M):
                for name in names.split():
                    self.assertIn(f"'{name}'", planned, unit.name)

    def test_the_daemon_accepts_the_installed_configuration(self):
        run(harness.LBRD, "-c", self.configuration(), "--check-config")

    def test_a_changed_configuration_survives_install_and_uninstall(self):
        configuration = self.configuration()
        configuration.write_text("# ours\n")
        make("install", self.tmp)
        make("uninstall", self.tmp)
        self.assertEqual([path for path in self.tmp.rglob("*") if path.is_file()], [configuration])
        self.assertEqual(configuration.read_text(), "# ours\n")


if __name__ == "__main__":
    harness.main()
