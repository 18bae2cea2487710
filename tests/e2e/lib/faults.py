"""Starts faulty-lbrd, the daemon that fails calls and moves its clock on demand. See faults.c."""
import mmap

from lib.harness import BUILD

# The members of struct control.
WRITES, SYNCS, ALLOCATIONS, CLOCK_OFFSET_S = range(4)


def start(test, config, **env):
    """A daemon that ends with `test`, and its struct control as an array that the test may change."""
    path = test.write("control", bytes(32))
    with open(path, "r+b") as file:
        control = memoryview(mmap.mmap(file.fileno(), 0)).cast("q")
    daemon = test.start_daemon(config, program=BUILD / "tests/e2e/faulty-lbrd", env={"LBRD_FAULTS": path, **env})
    return daemon, control
