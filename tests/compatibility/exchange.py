"""Plays a stored exchange against a daemon of its own, which it leaves running for a while."""
import contextlib
import importlib
import re
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from google.protobuf import text_format

from tests.python_tests import BUILD

sys.path.insert(0, str(BUILD / "examples"))
pb = importlib.import_module("gpuarb_pb2")

STORED = Path(__file__).parent / "v1"
TIMEOUT = 30
PACKET_MAX = 64 * 1024


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=200, **options)
    if done.returncode:
        raise AssertionError(f"{command} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def includes(heard, stored):
    """Whether a message has all that the stored one says. It may have more."""
    def same(field, ours, theirs):
        return includes(ours, theirs) if field.message_type else ours == theirs

    for field, value in stored.ListFields():
        ours = getattr(heard, field.name)
        if field.label == field.LABEL_REPEATED:
            if not all(any(same(field, one, item) for one in ours) for item in value):
                return False
        elif field.message_type and not heard.HasField(field.name) or not same(field, ours, value):
            return False
    return True


def play(connection, lines):
    handles, heard = {}, []

    def parse(text, message):
        return text_format.Parse(re.sub(r"\$(\w+)", lambda name: str(handles[name[1]]), text),
                                 message)

    def expect(stored):
        """Replies may overtake each other, so a tag or a job's number says which is meant."""
        while True:
            for reply in heard:
                if (reply.tag, reply.receipt.job) == (stored.tag, stored.receipt.job):
                    assert includes(reply, stored), f"expected:\n{stored}\nheard:\n{reply}"
                    heard.remove(reply)
                    return reply
            packet = connection.recv(PACKET_MAX)
            assert packet, f"gpuarbd hung up after {heard}"
            heard.append(pb.Reply.FromString(packet))

    for line in lines:
        if line.startswith(">"):
            connection.send(parse(line[1:], pb.Request()).SerializeToString())
        elif line.startswith("<"):
            text, _, name = line[1:].partition(" => ")
            reply = expect(parse(text, pb.Reply()))
            handles[name] = reply.handle or reply.queue.queue
    assert not heard, f"replies to nothing: {heard}"


@contextlib.contextmanager
def daemon_after_exchange():
    """Yields its socket's path, while the exchange's queues are still open."""
    with tempfile.TemporaryDirectory() as folder:
        path, config = f"{folder}/socket", Path(folder, "config.json")
        config.write_text('{"backend": "cpu", "cpu": {"cus": 4}}')
        with subprocess.Popen([BUILD / "bin/gpuarbd", "--config", config, "--socket", path],
                              stderr=subprocess.PIPE, text=True) as daemon, \
                socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as connection:
            try:
                next(line for line in daemon.stderr if "listening" in line)
                connection.settimeout(TIMEOUT)
                connection.connect(path)
                play(connection, (STORED / "exchange.txt").read_text().splitlines())
                yield path
            finally:
                connection.close()
                daemon.terminate()
