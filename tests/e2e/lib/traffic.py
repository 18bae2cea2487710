"""Sends made-up records to a daemon, and reads back what it has stored."""
from collections import Counter

from lib.harness import as_bytes

APP, LIB = "aa11", "bb22"


def stored(daemon, binary=APP, query=""):
    """A binary's records, as a set of lines."""
    response = daemon.get(f"/v1/binaries/{binary}/profile?format=preagg{query}")
    assert response.status == 200 or response.status < 500 and "error" in response.json(), response.text
    return set(response.text.splitlines()) if response.status == 200 else set()


def counts(lines):
    """The count of each trace, whether it is written as T, R or B."""
    sums = Counter()
    for letter, branch, target, third, fourth in map(str.split, lines):
        end, count = ("f" * 16, third) if letter == "B" else (third, fourth)
        sums[branch if (letter, branch) != ("R", "0") else "f" * 15 + "d", target, end] += int(count)
    return sums


def words(replies):
    return [reply.split()[0] for reply in replies]


def converse(daemon, *requests):
    with daemon.ingest() as ingest:
        ingest.send(b"".join(map(as_bytes, requests)))
        return ingest.finish()


def upload(binary_id, data, name="app"):
    return f"UPLOAD {binary_id} {len(data)} {name}\n".encode() + data


def records(count, first=0x401000):
    return "".join(f"T {at:x} {at + 32:x} {at + 40:x} 1\n" for at in range(first, first + 16 * count, 16))


def push(daemon, batches):
    with daemon.ingest() as ingest:
        for start in range(0, len(batches), 64):
            ingest.send(b"".join(batches[start:start + 64]))
            replies = [ingest.reply() for _ in batches[start:start + 64]]
            assert all(reply.startswith("OK") for reply in replies), replies


def total(daemon, binary=APP, query=""):
    """The sum of the counts in an export."""
    response = daemon.get(f"/v1/binaries/{binary}/profile?format=preagg&{query}")
    assert response.status in (200, 404), response.text
    return sum(int(line.split()[-1]) for line in response.text.splitlines()) if response.status == 200 else 0
