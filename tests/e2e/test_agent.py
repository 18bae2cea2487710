"""lbrd-collect, and what lbrctl push does for it: what leaves a host, under which labels, and what is lost."""
import contextlib
import os
import random
import re
import shutil
import sqlite3
import subprocess
import unittest

from lib import bolt, fixtures, harness
from lib.bolt import Fdata
from lib.harness import run
from lib.perfdata import CGROUP, Event, Recording
from lib.recorded import BIAS, OTHER_BIAS, PLAIN, Tiny, can_record, counted, forks

AGENT = harness.SOURCE / "systemd/lbrd-collect"
CONTAINER = "4f1c9a7be2d04c55" * 4


def server(name, *flags):
    return fixtures.build(name, [fixtures.PROGRAMS / "server.c"], "gcc", "-O1", f'-DNAME="bytes of {name}"', *flags).elf


def can_contain():
    return os.geteuid() == 0 and run("unshare", "--mount", "--pid", "--fork", "true", status=None).returncode == 0


class Case(harness.TestCase):
    def setUp(self):
        self.daemon, self.tiny = self.start_daemon(), Tiny()

    def push(self, recording, *options, **run_options):
        return self.daemon.lbrctl("push", self.write("perf.data", recording.file()), *options, **run_options).stderr

    def listed(self):
        """The state of each binary's files, by its name."""
        return {binary["name"]: binary["state"] for binary in self.daemon.get("/v1/binaries").json()}

    def samples(self, binary, *options):
        text = self.daemon.lbrctl("export", binary, "--no-infer", "--format", "preagg", *options).text
        return sum(map(int, re.findall(r"^S \w+ (\d+)$", text, re.M)))


class Sharing(Case):
    def host(self, **samples):
        """A recording in which a program of each name, self.tmp/bin/NAME, has that many samples."""
        recording = Recording(PLAIN)
        (self.tmp / "bin").mkdir(exist_ok=True)
        for pid, (name, count) in enumerate(samples.items(), 10):
            program, path = Tiny(f"-Wl,--build-id=0x{name.encode().hex():1>24}"), self.tmp / "bin" / name
            run("objcopy", *(["--strip-all"] if "stripped" in name else []), program.elf, path)
            recording.load(pid, path, BIAS)
            for _ in range(count):
                recording.sample(pid, ip=BIAS + program.main)
        return recording

    def add_debug_file(self, name):
        run("objcopy", "--only-keep-debug", self.tmp / "bin" / name, self.tmp / name)
        self.daemon.lbrctl("add", self.tmp / name)

    def test_only_known_and_matching_files_go_and_only_hot_ones_are_named(self):
        recording = self.host(hot=195, limit=2, cold=1, known=1, asked=1)
        self.add_debug_file("known")
        log = self.push(recording, "--unattended", "--upload", f"{self.tmp}/*ked")
        self.assertEqual(self.listed(), {"hot": "no file", "limit": "no file", "known": "relocs", "asked": "relocs"})
        self.assertEqual([self.samples(name) for name in ("known", "asked")], [1, 1])
        self.assertIn("bin/hot has 98% of the samples, and its file stays on this host", log)
        # That counts have come does not make a binary known.
        self.push(self.host(hot=9), "--unattended", "--upload", "bin", "--upload", "/hot")
        self.assertEqual(self.listed()["hot"], "no file")
        self.push(self.host(hot=8), "--unattended", "--upload", "h?t")
        self.assertEqual(self.samples("hot"), 195 + 9 + 8)

    def test_an_outage_spools_no_private_file_and_keeps_the_counts_of_known_ones(self):
        options = ("--unattended", "--upload", "asked", "--spool", self.tmp / "spool", "--retry", "0")
        recording = self.host(hot=200, known=1)
        self.add_debug_file("known")
        self.push(recording, *options)
        self.push(self.host(hot=100), *options)
        self.daemon.stop()
        self.push(self.host(hot=300, known=2, cold=1, asked=1), *options)
        self.assertEqual([path.name.split("@")[1] for path in self.tmp.glob("spool/*.elf")], ["asked.elf"])
        self.assertFalse([path for path in self.tmp.glob("spool/*") if b"cold" in path.read_bytes()])
        self.daemon.start()
        self.daemon.lbrctl("push", *options)
        self.assertEqual(self.listed(), {"hot": "no file", "known": "relocs", "asked": "relocs"})
        self.assertEqual(self.samples("known"), 3)

    def test_a_push_by_hand_keeps_back_only_files_that_are_useless_and_cold(self):
        recording = self.host(hot_stripped=200, stripped=1, cold=1)
        self.push(recording)
        self.assertEqual(self.listed(), {"hot_stripped": "stripped", "stripped": "no file", "cold": "relocs"})

    def test_an_idle_host_is_no_failure(self):
        self.assertIn("no samples", self.push(self.host(idle=0), "--unattended"))
        self.push(self.host(idle=0), status=1)

    def test_a_host_where_the_named_binary_is_idle_is_no_failure(self):
        recording, narrowed = self.host(other=5), ("--binary", self.tiny.elf)
        self.assertRegex(self.push(recording, "--unattended", *narrowed), "warning: .*nothing was recorded in")
        self.assertEqual(self.listed(), {"tiny": "relocs"})
        self.push(recording, *narrowed, status=1)


class Labels(Case):
    def label_sets(self):
        return {" ".join(f"{key}={value}" for key, value in sorted(series["labels"].items())): series["count"]
                for series in self.daemon.get("/v1/binaries/tiny").json()["series"]}

    def host(self, paths):
        recording = Recording(PLAIN._replace(fields=PLAIN.fields | CGROUP))
        recording.load(10, self.tiny.elf, BIAS)
        for number, path in enumerate(paths, 1):
            recording.cgroup(number, path)
            recording.fork(10 + number, 10)
            recording.sample(10 + number, ip=BIAS + self.tiny.main, cgroup=number)
        return recording

    def test_a_cgroup_gives_its_service_without_any_id(self):
        services = {
            "/system.slice/nginx.service": "nginx",
            "/system.slice/nginx.service/workers": "nginx",
            "/system.slice/postgresql-15.service": "postgresql-15",
            "/system.slice/system-getty.slice/getty@tty1.service": "getty",
            f"/system.slice/docker-{CONTAINER}.scope": "docker",
            f"/machine.slice/libpod-{CONTAINER}.scope/container": "libpod",
            f"/kubepods.slice/kubepods-pod12ab34cd_56ef.slice/cri-containerd-{CONTAINER}.scope": "cri-containerd",
            "/machine.slice/systemd-nspawn@box.service/payload/system.slice/redis.service": "redis",
            r"/machine.slice/machine-qemu\x2d7\x2dweb.scope/libvirt": "machine-qemu",
            "/system.slice/run-r0a1b2c3d4e5f60718293a4b5c6d7e8f9.service": "run",
            "/system.slice/run-u17.service": "run",
            "/system.slice/job-550e8400-e29b-41d4-a716-446655440000.service": "job",
            "/user.slice/user-1000.slice/session-c2.scope": "session",
            "/user.slice/user-1000.slice/user@1000.service/app.slice/nginx.service": "user",
            f"/system.slice/{CONTAINER}.service": None, f"/docker/{CONTAINER}": None, "/": None,
            "/system.slice/a\nb.service": None,
        }
        self.push(self.host(services))
        names = list(services.values())
        self.assertEqual(self.label_sets(), {f"service={name}" if name else "": names.count(name) for name in names})

    def test_labels_win_over_rules_and_rules_over_the_service(self):
        paths = ["/a.slice/web.service", "/b.slice/x:y/web.service", "/b.slice/db.service"]
        rules = ("*/x:y/*:service=shop", "/b.slice/*:service=b", "/b.slice/*:tier=low", "*:zone=rule")
        self.push(self.host(paths), "-l", "zone=eu", *(f"--cgroup-label={rule}" for rule in rules))
        self.push(self.host(paths[:2]), "-l", "service=all")
        self.assertEqual(self.label_sets(), {"service=web zone=eu": 1, "service=shop tier=low zone=eu": 1,
                                             "service=b tier=low zone=eu": 1, "service=all": 2})
        self.assertIn("PATTERN:KEY=VALUE", self.push(self.host(paths), "--cgroup-label", "tier=low", status=2))

    def test_branches_follow_processes_that_move_fork_and_load_libraries(self):
        chance, library = random.Random(16), Tiny("-Wl,--build-id=md5")
        recording, pids, want = Recording(Event(fields=Event().fields | CGROUP)), [10], {}
        for number in (1, 2, 3):
            recording.cgroup(number, f"/system.slice/s{number}.service")
        recording.load(10, self.tiny.elf, BIAS)
        for _ in range(300):
            pid, cgroup, program = chance.choice(pids), chance.randint(1, 3), chance.choice((self.tiny, library))
            if program is library:
                recording.load(pid, library.elf, OTHER_BIAS)
            recording.sample(pid, program.loop(OTHER_BIAS if program is library else BIAS), cgroup=cgroup)
            want[program, cgroup] = want.get((program, cgroup), 0) + 1
            if chance.random() < 0.1:
                pids.append(len(pids) + 10)
                recording.fork(pids[-1], pid)
        self.push(recording)
        for (program, cgroup), count in want.items():
            got = self.daemon.lbrctl("export", program.elf, "--format", "preagg", "-l", f"service=s{cgroup}")
            self.assertEqual(set(got.text.splitlines()), program.turns(count))


class Losses(Case):
    def losses(self):
        self.daemon.stop()
        [path] = self.daemon.dir.glob("*.db")
        with contextlib.closing(sqlite3.connect(path)) as store:
            return set(store.execute("SELECT name, labels, reason, sum(samples) FROM losses GROUP BY 1, 2, 3"))

    def test_the_daemon_keeps_them_once_by_program_and_label_set(self):
        recording, cold = Recording(PLAIN._replace(fields=PLAIN.fields | CGROUP)), Tiny("-Wl,--build-id=md5")
        recording.cgroup(1, "/system.slice/web.service")
        recording.load(10, self.tiny.elf, BIAS)
        recording.load(11, self.tiny.elf, BIAS, "/gone/my app")
        recording.load(12, self.tiny.elf, BIAS, "/gone/secret")
        recording.load(13, cold.elf, BIAS)
        code = BIAS + self.tiny.main
        for pid, address, count in ((10, code, 200), (10, 0x1000, 7), (11, code, 50), (12, code, 1), (13, code, 2),
                                    (14, code, 3)):
            for _ in range(count):
                recording.sample(pid, ip=address, cgroup=1)
        for _ in range(2):
            self.push(recording, "--unattended", "-l", "zone=a")
        web = "service=web zone=a"
        self.assertEqual(self.losses(), {
            ("tiny", web, "kept", 200), ("tiny", web, "no-file", 7), ("my app", web, "file-missing", 50),
            ("", web, "file-missing", 1), ("", web, "withheld", 2), ("", "zone=a", "unknown-process", 3)})

    def test_a_host_that_lost_everything_says_so_in_samples(self):
        recording = Recording()
        recording.load(10, self.tiny.elf, BIAS, "/gone/app")
        for _ in range(5):
            recording.sample(10, self.tiny.loop())
        self.assertIn("nothing in the recording could be kept", self.push(recording, "--unattended", status=1))
        self.assertEqual(self.losses(), {("app", "", "file-missing", 5)})


class Holding(Case):
    def test_a_file_is_reached_through_a_relative_of_a_process_that_is_gone(self):
        gone = 2**22 + 1
        for name, forked in (("parent", lambda pid: (gone, pid)), ("child", lambda pid: (pid, gone))):
            with self.subTest(name):
                if not can_contain():
                    self.skipTest("this takes a mount namespace")
                program, folder = Tiny(f"-Wl,--build-id=0x{name.encode().hex():1>24}"), self.tmp / name
                folder.mkdir()
                script = f"mount -t tmpfs none {folder} && cp {program.elf} {folder}/app && echo && read line"
                with subprocess.Popen(["unshare", "--mount", "sh", "-c", script], stdin=subprocess.PIPE,
                                      stdout=subprocess.PIPE) as relative:
                    relative.stdout.readline()
                    recording = Recording(PLAIN)
                    recording.load(gone, f"/proc/{relative.pid}/root{folder}/app", BIAS, folder / "app", inode=True)
                    recording.sample(gone, ip=BIAS + program.main)
                    recording.fork(*forked(relative.pid))
                    recording.round()
                    self.daemon.lbrctl("push", "-", input=recording.pipe())
                self.assertEqual(self.samples(program.build_id), 1)

    def push_while(self, change):
        """Pushes a sample of self.tmp/app through a pipe, and calls `change` once that file is held."""
        path, recording = shutil.copy(self.tiny.elf, self.tmp / "app"), Recording(PLAIN)
        os.utime(path, (0, 1))
        recording.load(10, path, BIAS, inode=True)
        recording.sample(10, ip=BIAS + self.tiny.main)
        with subprocess.Popen([harness.BUILD / "lbrctl", "--dir", self.daemon.dir, "push", "-"], stdin=subprocess.PIPE,
                              stderr=subprocess.PIPE) as push:
            push.stdin.write(recording.pipe())
            push.stdin.flush()
            harness.wait_until(lambda: str(path) in run("ls", "-l", f"/proc/{push.pid}/fd", status=None).text)
            change(path)
            return push.communicate()[1].decode()

    def test_a_file_that_is_replaced_during_the_recording_keeps_its_samples(self):
        self.push_while(lambda path: os.replace(shutil.copy(forks(), self.tmp / "new"), path))
        self.assertEqual(self.samples(self.tiny.build_id), 1)

    def test_a_file_that_is_overwritten_during_the_recording_gets_none(self):
        log = self.push_while(lambda path: shutil.copyfile(Tiny("-Wl,--build-id=md5").elf, path))
        self.assertEqual(counted(log, "the file on disk is not the one"), 1)


@unittest.skipUnless(can_record(), "this kernel does not let perf record")
class Agent(Case):
    def collect(self, *args, settings="", perf_first="", **options):
        """Runs the agent with a perf that leaves a copy of its latest recording in self.tmp."""
        perf = self.write("perf", f"""#!/bin/bash
            set -o pipefail
            {perf_first}
            {shutil.which("perf")} "$@" | tee {self.tmp}/copy""")
        perf.chmod(0o755)
        config = self.write("collect.conf", (harness.SOURCE / "etc/collect.conf").read_text() + f"""
            PERF_TARGET=() SPOOL={self.tmp}/spool LABELS=('zone=a b') PUSH_OPTIONS=(--retry 0)
            {settings}""")
        env = {"LBRD_DIR": self.daemon.dir, "PATH": f"{self.tmp}:{harness.BUILD}:{os.environ['PATH']}"}
        result = run(AGENT, "-c", config, *args, env=env, **options)
        return result.text + result.stderr

    def start(self, *command):
        process = subprocess.Popen(command)
        self.addCleanup(process.wait)
        self.addCleanup(process.kill)
        return process.pid

    def watching(self, pid):
        return f"SHARE_PERCENT=10 PERIOD_SECONDS=3 PERF_TARGET=(--pid {pid}) "

    def assertKeptAll(self, program, name):
        """The daemon has as many samples of `program` as perf finds in files of that name."""
        recorded = run("perf", "script", "-i", self.tmp / "copy", "-F", "ip,dso").text
        self.assertEqual(self.samples(program), len(re.findall(rf"/{name}(?: \(deleted\))?\)", recorded)))
        self.assertGreater(self.samples(program), 0)

    def test_the_counts_are_those_of_perf2bolt_across_an_outage(self):
        def collect():
            self.collect(forks(), settings="PERF_EVENT=(-e cpu-clock:u) UPLOAD=(forks)")
            return bolt.perf2bolt(forks(), self.tmp / "copy", "-ba").split(b"\n", 1)[1]

        self.daemon.stop()
        want = collect() + collect()
        self.daemon.start()
        want += collect()
        self.collect("-s")
        self.assertEqual(Fdata(self.daemon.lbrctl("export", "forks", "--no-infer", "-l", "zone=a b").stdout).samples,
                         Fdata(want).samples)

    def test_by_default_it_records_for_its_share_names_the_event_and_uploads_nothing(self):
        log = self.collect(settings=self.watching(self.start(server("private"), "steady", "60")))
        asked, used = re.search(r"(?s)recording with -e (\S+).*recorded with (\S+)\n.* kept\n.*pushed", log).groups()
        self.assertEqual(asked.split(":")[0] == "cpu-clock", used.startswith("cpu-clock"))
        self.assertIn("-- sleep 0.30", run("perf", "report", "-i", self.tmp / "copy", "--header-only").text)
        self.assertEqual(self.listed()["private"], "no file")
        self.assertFalse([path for path in self.daemon.dir.rglob("*")
                          if path.is_file() and b"bytes of private" in path.read_bytes()])

    def test_without_branch_stacks_registers_give_outcomes_and_go_no_further(self):
        secret, program = 0x5EC2E7A91F3B64D, server("private")
        self.daemon.stop()
        log = self.collect("env", f"SECRET={secret}", program, "steady", perf_first="[[ $* != *' -j '* ]] || exit 1")
        self.assertRegex(log, "recording with -e .* --user-regs")
        self.assertIn(secret.to_bytes(8, "little"), (self.tmp / "copy").read_bytes())
        spooled = b"".join(path.read_bytes() for path in self.tmp.glob("spool/*"))
        self.assertRegex(spooled, rb"\nO \w+ \w+ \d+\n")
        self.daemon.start()
        log += self.collect("-s")
        self.daemon.stop()
        stored = b"".join(path.read_bytes() for path in self.daemon.dir.rglob("*") if path.is_file())
        for spelling in (secret.to_bytes(8, "little"), b"%x" % secret, b"%d" % secret):
            self.assertNotIn(spelling, spooled + stored + log.encode())

    def test_several_binaries_take_a_copy_of_the_recording_in_tmpdir_and_leave_none(self):
        settings = f"PUSH_OPTIONS=(--binary {forks()} --binary {self.tiny.elf}); export TMPDIR={self.tmp}/run"
        self.assertIn("temporary file in TMPDIR", self.collect(forks(), settings=settings, status=1))
        (self.tmp / "run").mkdir()
        self.collect(forks(), settings=settings + "; PERF_EVENT=(-e cpu-clock:u)")
        self.assertKeptAll(forks(), "forks")
        self.assertEqual(os.listdir(self.tmp / "run"), [])

    def test_a_fixed_period_works_and_the_kernel_is_left_out(self):
        self.collect(forks(), settings="PERF_EVENT=(-e cpu-clock -c 500009)")
        self.assertRegex(run("perf", "evlist", "-v", "-i", self.tmp / "copy").text, r": 500009,.*exclude_kernel: 1")
        self.assertKeptAll(forks(), "forks")

    def test_amd_brs_is_tried_with_a_fixed_period(self):
        # This perf has no cycles, and a clock in place of BRS.
        as_on_zen3 = """[[ $* != *cycles* ]] || exit 1
            if [[ $* == *branch-brs* ]]; then
                [[ $* == *'-c 1000037'* && $* != *--freq* ]] || exit 1
                exec /bin/true
            fi"""
        self.assertIn("records with -e cpu/branch-brs/u -j any,u",
                      self.collect("--check", perf_first=as_on_zen3))

    def test_the_error_of_perf_is_shown(self):
        self.assertIn("event syntax error", self.collect(forks(), settings="PERF_EVENT=(-e no-such-event)", status=1))

    def test_bad_settings_are_named(self):
        self.assertIn("SHARE_PERCENT is '200'", self.collect(settings="SHARE_PERCENT=200", status=1))
        self.assertIn("KERNEL is 'true'", self.collect(settings="KERNEL=true", status=1))

    def test_settings_may_have_carriage_returns_and_patterns_without_quotes(self):
        (self.tmp / "opt/bin").mkdir(parents=True)
        program = shutil.copy(forks(), self.tmp / "opt/bin")
        self.collect(program, settings=f"\r\nSHARE_PERCENT=5\r\nUPLOAD=({self.tmp}/opt/*)\r\n")
        self.assertEqual(self.listed()["forks"], "relocs")

    def test_check_names_every_remedy_and_sends_nothing(self):
        self.assertNotIn("FAILED", self.collect("--check"))
        self.assertEqual(self.listed(), {})
        self.assertIn("nor --user-regs", self.collect("--check", settings="PERF_EVENT=(-e cpu-clock:u)"))
        self.daemon.stop()
        log = self.collect("--check", settings=f"PERF_EVENT=(-e no-such-event) SPOOL={self.tmp}/no/spool", status=1)
        self.assertRegex(log, r"(?s)FAILED +perf.*syntax error.*FAILED.*Start the daemon.*FAILED.*set SPOOL")
        tls = " ".join(f"--tls-{part} {self.tmp}/no.pem" for part in ("cert", "key", "ca"))
        settings = f"SERVER=localhost:{harness.free_port()} PUSH_OPTIONS=({tls})"
        self.assertRegex(self.collect("--check", settings=settings, status=1), "FAILED.*no.pem")

    def test_check_fails_on_settings_that_would_fail_every_run(self):
        for settings, remedy in (("LABELS=(zone)", "Correct LABELS"), ("SPOOL_LIMIT_MB=0", "Correct .*SPOOL_LIMIT_MB"),
                                 (f"SPOOL={self.write('file', '')}", "there is no folder")):
            log = self.collect("--check", settings=settings + " PERF_EVENT=(-e cpu-clock:u)", status=1)
            self.assertRegex(log, remedy)
            self.assertNotIn("Start the daemon", log)
        self.assertIn("Usage", self.collect("-s", "true", status=2))

    def contained(self, program, *arguments):
        """A command that runs `program` as self.tmp/srv/app, where the host has another file."""
        (self.tmp / "srv").mkdir()
        shutil.copy(forks(), self.tmp / "srv/app")
        script = 'mount -t tmpfs none "$1" && cp "$2" "$1/app" && app=$1/app && shift 2 && exec "$app" "$@"'
        return "unshare", "--mount", "sh", "-c", script, "sh", self.tmp / "srv", program, *arguments

    @unittest.skipUnless(can_contain(), "this takes namespaces")
    def test_a_container_that_ends_before_the_recording_keeps_the_samples_of_its_workers(self):
        command = self.contained(server("workers"), "exec", "2")
        self.collect("unshare", "--pid", "--fork", *command, settings="PERF_EVENT=(-e cpu-clock:u)")
        self.assertKeptAll(server("workers"), "app")

    @unittest.skipUnless(can_contain(), "this takes namespaces")
    def test_a_build_id_that_perf_found_by_path_is_no_proof(self):
        pid = self.start(*self.contained(server("guest"), "steady", "60"))
        harness.wait_until(lambda: os.readlink(f"/proc/{pid}/exe").endswith("/app"))
        for perf_first in ('set -- record --buildid-mmap "${@:2}"', 'set -- "${@/--no-buildid-mmap/--buildid-mmap}"'):
            log = self.collect(settings=self.watching(pid) + "PERF_EVENT=(-e cpu-clock:u)", perf_first=perf_first)
            self.assertIn(f"/app ({harness.lbrctl('id', server('guest')).text.split()[0]})", log)

    @unittest.skipUnless(can_contain(), "this takes CAP_CHECKPOINT_RESTORE")
    def test_a_deleted_library_keeps_its_samples(self):
        library = server("libserver.so", "-shared", "-fPIC")
        path = shutil.copy(library, self.tmp)
        run("gcc", path, "-o", self.tmp / "app")
        pid = self.start(self.tmp / "app", "prefork", "60")
        harness.wait_until(lambda: run("pgrep", "--parent", pid, status=None).stdout)
        os.remove(path)
        self.collect(settings=self.watching(pid) + "PERF_EVENT=(-e cpu-clock:u)")
        self.assertKeptAll(library, "libserver.so")


if __name__ == "__main__":
    harness.main()
