"""An extension that stands in for the name servers of a `Worker`."""

import socket
import time
from pathlib import Path


class SilentNameServers:
    """All names are local, but those under .silent.test only once the file `answer` exists."""

    def __init__(self):
        socket.gethostbyname = self._look_up

    def _look_up(self, name):
        while name.endswith(".silent.test") and not Path("answer").exists():
            time.sleep(0.1)
        return "127.0.0.1"
