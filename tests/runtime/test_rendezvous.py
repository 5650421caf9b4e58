"""Waiting for workers, with a made-up resolver and clock, and watching them on loopback."""

import contextlib
import queue
import socket
import types

import pytest

import tfengine
from tfengine.runtime import rendezvous

NEVER = float("inf")


class Network:
    """Each host has the second at which its name resolves, and that at which it listens."""

    def __init__(self, monkeypatch, **hosts):
        self.hosts, self.now, self.said = hosts, 0, []
        monkeypatch.setattr(socket, "getaddrinfo", self.resolve)
        monkeypatch.setattr(socket, "create_connection", self.connect)
        clock = types.SimpleNamespace(monotonic=lambda: self.now, sleep=self.sleep)
        monkeypatch.setattr(rendezvous, "time", clock)
        monkeypatch.setattr(rendezvous, "log", types.SimpleNamespace(info=self.said.append))

    def sleep(self, seconds):
        self.now += max(seconds, 1)

    def resolve(self, host, *_, **__):
        if self.now < self.hosts[host][0]:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    def connect(self, address, *_):
        self.resolve(address[0])
        if self.now < self.hosts[address[0]][1]:
            raise ConnectionRefusedError
        return types.SimpleNamespace(close=lambda: None)

    def wait(self):
        own, *others = self.hosts
        rendezvous.await_workers(f"{own}:0", [f"{host}:2222" for host in others])


@pytest.mark.parametrize("order", [("own", "late", "typo"), ("typo", "late")])
def test_a_mistyped_host_is_named_after_five_minutes(monkeypatch, order):
    hosts = {"own": (0, 0), "late": (0, NEVER), "typo": (NEVER, NEVER)}
    network = Network(monkeypatch, **{host: hosts[host] for host in order})
    with pytest.raises(tfengine.RunError, match="No host named typo has"):
        network.wait()
    assert 300 <= network.now < 310


def test_a_late_name_and_a_late_worker_are_waited_for_aloud(monkeypatch):
    network = Network(monkeypatch, own=(20, 0), pod=(250, 270), late=(0, 3000))
    network.wait()
    assert network.now == 3000 and len(network.said) == 49
    assert network.said[0] == "Still waiting for late:2222, pod (no such host yet)."
    assert network.said[-1] == "Still waiting for late:2222."


def test_a_worker_that_never_starts_is_named_after_an_hour(monkeypatch):
    network = Network(monkeypatch, own=(0, 0), there=(0, 0), absent=(0, NEVER))
    with pytest.raises(tfengine.RunError, match="answered at absent:2222 in 60 minutes"):
        network.wait()
    assert 3600 <= network.now < 3610


def test_a_worker_has_ended_only_once_its_port_is_closed(monkeypatch):
    monkeypatch.setattr(rendezvous, "_LAST_WORDS_SECONDS", 0)
    monkeypatch.setattr(rendezvous, "_LOOKUP_SECONDS", 0.01)
    ended = queue.Queue()
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        server.settimeout(10)
        address = f"127.0.0.1:{server.getsockname()[1]}"
        stack.enter_context(rendezvous.watching([address], ended.put))
        server.accept()[0].close()
        with server.accept()[0]:
            with pytest.raises(queue.Empty):
                ended.get(timeout=0.2)
            server.close()
        assert ended.get(timeout=10) == address
