"""A command on the testbed with a terminal of its own."""

import fcntl
import os
import pty
import select
import struct
import subprocess
import termios

from cluster import PATIENCE


class Terminal:
    def __init__(self, cluster, *argv):
        self.fd, inner = pty.openpty()
        fcntl.ioctl(inner, termios.TIOCSWINSZ, struct.pack("HHHH", 40, 120, 0, 0))
        self.process = subprocess.Popen(
            **cluster.command(argv, env={"TERM": "xterm", "PS1": "$ "}),
            stdin=inner,
            stdout=inner,
            stderr=inner,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(inner)
        cluster.undo.callback(os.close, self.fd)
        cluster.undo.callback(self.process.wait)
        cluster.undo.callback(self.process.kill)
        self.unread = b""

    def type(self, keys):
        os.write(self.fd, keys.encode())

    def expect(self, phrase):
        """Returns all that was shown up to and including the phrase."""
        while phrase.encode() not in self.unread:
            assert select.select([self.fd], [], [], PATIENCE / 4)[0], f"no {phrase!r} in {self.unread!r}"
            try:
                self.unread += os.read(self.fd, 65536)
            except OSError:
                raise AssertionError(f"no {phrase!r} in {self.unread!r}") from None
        before, found, self.unread = self.unread.partition(phrase.encode())
        return (before + found).decode()

    def status(self):
        return self.process.wait(PATIENCE)
