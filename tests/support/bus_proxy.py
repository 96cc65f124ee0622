"""A loopback proxy in front of a test's own NATS server, which can lose or add what a client is sent."""

import asyncio
from contextlib import suppress


class Proxy:
    def __init__(self, server):
        self._port = server.port
        self.lose = lambda frame: False
        self.is_cut = False
        self._clients, self._tasks = [], set()
        self._last_delivery = None

    async def __aenter__(self):
        self._listener = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.url = f"nats://127.0.0.1:{self._listener.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self._listener.close()
        self.cut()
        await asyncio.gather(*self._tasks)

    def cut(self):
        self.is_cut = True
        for client in self._clients:
            client.close()

    def send_status(self, status):
        """To the consumer that was last given a message."""
        client, subject, sid = self._last_delivery
        header = b"NATS/1.0 %b\r\n\r\n" % status.encode()
        client.write(b"HMSG %b %b %d %d\r\n%b\r\n" % (subject, sid, len(header), len(header), header))

    async def _serve(self, from_client, client):
        if self.is_cut:
            client.close()
            return
        self._clients.append(client)
        self._tasks.add(asyncio.current_task())
        from_server, server = await asyncio.open_connection("127.0.0.1", self._port)
        await asyncio.gather(self._up(from_client, server), self._down(from_server, client))

    async def _up(self, from_client, server):
        with suppress(OSError):
            while data := await from_client.read(65536):
                server.write(data)
        server.close()

    async def _down(self, from_server, client):
        with suppress(OSError, asyncio.IncompleteReadError):
            while frame := await from_server.readline():
                words = frame.split()
                if words[0] in (b"MSG", b"HMSG"):
                    frame += await from_server.readexactly(int(words[-1]) + 2)
                    if words[3].startswith(b"$JS.ACK."):
                        self._last_delivery = client, words[1], words[2]
                if not self.lose(frame):
                    client.write(frame)
        client.close()
