"""A real NATS server with JetStream, on a free loopback port."""

import os
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Server:
    def __init__(self, folder, *flags, jetstream=True, config=None, store_limits=""):
        program = shutil.which("nats-server", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
        if not program:
            (pytest.fail if os.environ.get("CI") else pytest.skip)("nats-server is not installed")
        self.port = free_port()
        self.url = f"nats://127.0.0.1:{self.port}"
        storage = ["-js", "-sd", str(folder)] if jetstream and config is None else []
        self._command = [program, "-a", "127.0.0.1", "-p", str(self.port), *storage, *map(str, flags)]
        if config is not None:
            self._config = Path(f"{folder}.conf")
            # In the file, since a reload turns off a JetStream that only a flag turned on.
            self._storage = f'jetstream {{ store_dir: "{folder}"\n {store_limits} }}\n'
            self._config.write_text(self._storage + config)
            self._command += ["-c", str(self._config)]

    def start(self):
        self.process = subprocess.Popen(self._command, stderr=subprocess.DEVNULL)
        for _ in range(1000):
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self.port)) == 0:
                    return self
            time.sleep(0.01)
        self.kill()
        raise RuntimeError("nats-server did not start")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def restart(self, config):
        self.kill()
        self._config.write_text(self._storage + config)
        self.start()

    def reload(self, config):
        """Connections stay. It takes effect a moment later."""
        self._config.write_text(self._storage + config)
        self.process.send_signal(signal.SIGHUP)

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)
        os.waitpid(self.process.pid, os.WUNTRACED)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()
