"""A PostgreSQL server of the test's own, in a scratch folder and on a Unix socket only."""
import itertools
import os
import pwd
import shutil
import tempfile
import unittest
from pathlib import Path

from lib import harness

PASSWORD = "s3cret-Pa55"

# Commits are lazy by default here, which lbrd must override.
SETTINGS = "listen_addresses = ''\nsynchronous_commit = off\nshared_buffers = 32MB\n"


def server_programs():
    """The folder of initdb, which Debian keeps off the PATH."""
    if "#define HAVE_LIBPQ 1" not in (harness.BUILD / "config.h").read_text():
        raise unittest.SkipTest("lbrd was built without PostgreSQL support")
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")]
    if not found[-1]:
        raise unittest.SkipTest("PostgreSQL's server is not installed")
    return Path(found[-1]).parent


class Cluster:
    """A `with` block creates and starts it, then stops and removes it."""

    def __init__(self):
        self.programs = server_programs()
        self.home = Path(tempfile.mkdtemp(prefix="lbrd-pg-"))
        self.data = self.home / "data"
        self.names = (f"store{number}" for number in itertools.count())
        self.account = {}
        if os.geteuid() == 0:  # which the server refuses
            nobody = pwd.getpwnam("nobody")
            self.account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            os.chown(self.home, nobody.pw_uid, nobody.pw_gid)

    def __enter__(self):
        (self.home / "password").write_text(PASSWORD)
        (self.home / "password").chmod(0o644)
        self.run("initdb", "-D", self.data, "-U", "lbrd", "-A", "scram-sha-256", "--pwfile=password", "--no-sync")
        with open(self.data / "postgresql.conf", "a") as settings:
            settings.write(f"{SETTINGS}unix_socket_directories = '{self.home}'\n")
        self.start()
        return self

    def __exit__(self, *exception):
        self.run("pg_ctl", "-D", self.data, "-m", "immediate", "stop", status=None)
        shutil.rmtree(self.home)

    def run(self, program, *args, **options):
        return harness.run(self.programs / program, *args, cwd=self.home, **self.account, **options)

    def start(self):
        self.run("pg_ctl", "-D", self.data, "-l", self.home / "log", "start")

    def stop(self, mode="fast"):
        """An "immediate" stop is a crash: what the server had not written is lost."""
        self.run("pg_ctl", "-D", self.data, "-m", mode, "stop")

    def conninfo(self, database):
        return f"host={self.home} port=5432 user=lbrd password={PASSWORD} dbname={database}"

    def sql(self, conninfo, statement):
        return self.run("psql", "-XAtc", statement, conninfo).text.strip()

    def create_database(self):
        """Returns the connection string of a new, empty database."""
        name = next(self.names)
        self.sql(self.conninfo("postgres"), f"CREATE DATABASE {name}")
        return self.conninfo(name)
