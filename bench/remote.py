"""A private PostgreSQL server and certificates, for a daemon on loopback."""
import os
import shutil
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from measure import Bench, run


def free_port_pair() -> int:
    while True:
        with socket.create_server(("127.0.0.1", 0)) as first, socket.socket() as second:
            port: int = first.getsockname()[1]
            if port < 65535 and second.connect_ex(("127.0.0.1", port + 1)):
                return port


def issue(folder: Path, name: str, subject: str, *more: object) -> None:
    run("openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", subject,
        "-keyout", folder / f"{name}.key", "-out", folder / f"{name}.pem", *more)


@contextmanager
def postgres() -> Iterator[str]:
    """Yields its CONNINFO. The server refuses to run as root."""
    tools = Path(run("pg_config", "--bindir").strip())
    user = ["runuser", "-u", "nobody", "--", "env", "-C", "/"] if os.geteuid() == 0 else []
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        if user:
            shutil.chown(folder, "nobody")
        run(*user, tools / "initdb", "-D", f"{folder}/data", "-U", "lbrd", "-A", "trust")
        control = (*user, tools / "pg_ctl", "-D", f"{folder}/data", "-l", f"{folder}/log", "-w")
        run(*control, "-o", f"-k {folder} -c listen_addresses=", "start")
        try:
            yield f"host={folder} user=lbrd dbname=postgres"
        finally:
            run(*control, "stop")


@contextmanager
def cluster(bench: Bench) -> Iterator[tuple[str, str]]:
    """Yields a daemon's configuration, and its address. Clients find their keys in the environment."""
    keys, port = bench.scratch, free_port_pair()
    signed = ("-CA", keys / "ca.pem", "-CAkey", keys / "ca.key", "-addext", "basicConstraints=CA:FALSE")
    issue(keys, "ca", "/CN=ca")
    issue(keys, "server", "/CN=lbrd", *signed, "-addext", "subjectAltName=IP:127.0.0.1")
    issue(keys, "client", "/OU=lbrd-agent/OU=lbrd-reader/CN=bench", *signed)
    os.environ.update(LBRD_TLS_CERT=f"{keys}/client.pem", LBRD_TLS_KEY=f"{keys}/client.key")
    os.environ.update(LBRD_TLS_CA=f"{keys}/ca.pem")
    with postgres() as conninfo:
        yield (
            f"[store]\npostgres = {conninfo}\n[remote]\ningest = 127.0.0.1:{port}\nquery = 127.0.0.1:{port + 1}\n"
            f"certificate = {keys}/server.pem\nkey = {keys}/server.key\nclient_ca = {keys}/ca.pem\n"
        ), f"127.0.0.1:{port}"
