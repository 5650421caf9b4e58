"""A server in a thread, a model that needs no TensorFlow, and plain clients."""

import contextlib
import http.client
import json
import socket
import threading
import time

from prometheus_client.parser import text_string_to_metric_families

from tfengine import UsageError
from tfengine.serving.options import ServingOptions
from tfengine.serving.servable import Candidate, Servable, TensorInfo
from tfengine.serving.server import ModelServer

TEXT = TensorInfo("string", (None,))
PREDICT = "/v1/models/default:predict"
PATIENCE = 60  # Only a failing test waits this long.


class Capitals:
    """Answers in capitals, once `gate` is open. A few words make it fail."""

    def __init__(self, version, gate, calls):
        self.version, self.gate, self.calls = version, gate, calls
        self.warmed = []
        self.cycle = self  # as real models have

    def predict(self, inputs):
        texts = [each["source"] for each in inputs]
        if threading.current_thread().name.startswith("model"):  # Others only warm it.
            self.calls.append(texts)
            assert self.gate.wait(PATIENCE)
        else:
            self.warmed += texts
        if "crash" in texts:
            raise RuntimeError("a secret path")
        if "malformed" in texts:
            raise UsageError(f"inputs:{texts.index('malformed') + 1}: a bracket is missing.")
        return [
            {"text": None, "version": None, "error": f"inputs:{number}: not answered."}
            if text == "unanswered"
            else {"text": text.upper(), "version": self.version}
            for number, text in enumerate(texts, start=1)
        ]


class FakeSource:
    def __init__(self):
        self.candidate, self.is_broken = Candidate(1, None, "a"), False
        self.gate, self.calls, self.loads = threading.Event(), [], 0
        self.gate.set()

    def newest(self):
        if self.candidate is None:
            raise UsageError("The folder is gone.")
        return self.candidate

    def load(self, candidate):
        self.loads += 1
        if self.is_broken:
            raise OSError("cut short")
        outputs = {"text": TEXT, "version": TensorInfo("int64", (None,))}
        model = Capitals(candidate.version, self.gate, self.calls)
        return Servable(model, candidate.version, {"source": TEXT}, outputs)


class Client:
    def __init__(self, port):
        self.port = port
        self._opened = []

    def send(self, body=None, path=PREDICT, **options):
        """Sends a request, and returns the connection to read its answer from."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        self._opened.append(connection)
        body = json.dumps(body) if isinstance(body, dict) else body
        connection.request("GET" if body is None else "POST", path, body, **options)
        return connection

    def ask(self, body=None, path=PREDICT, **options):
        return answer(self.send(body, path, **options))

    def raw(self, data):
        self._opened.append(opened := socket.create_connection(("127.0.0.1", self.port), PATIENCE))
        opened.sendall(data)
        return opened

    def samples(self):
        with contextlib.closing(self.send(path="/metrics")) as connection:
            text = connection.getresponse().read().decode()
        return [each for family in text_string_to_metric_families(text) for each in family.samples]

    def metric(self, name, **labels):
        return sum(s.value for s in self.samples() if (s.name, s.labels) == (name, labels))

    def wait_for_queue(self, length):
        until(lambda: self.metric("tfengine_queue_requests") == length)

    def close(self):
        for each in self._opened:
            each.close()


def answer(connection):
    """The status and the JSON of the next answer, on a connection or on a bare socket."""
    with contextlib.closing(connection):
        if isinstance(connection, socket.socket):
            response = http.client.HTTPResponse(connection)
            response.begin()
        else:
            response = connection.getresponse()
        assert response.headers["Content-Type"] == "application/json"
        return response.status, json.loads(response.read())


def head(*headers):
    return "\r\n".join([f"POST {PREDICT} HTTP/1.1", "Host: test", *headers, "", ""]).encode()


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@contextlib.contextmanager
def serving(source, **options):
    """Yields a client, whose `server` is on a port that the system picks. It does not poll."""
    server = ModelServer(source, ServingOptions(**{"port": 0, "poll_secs": 0} | options))
    thread = threading.Thread(target=server.run)
    thread.start()
    client = Client(server.port)
    client.server, client.thread = server, thread
    try:
        yield client
    finally:
        client.close()
        if isinstance(source, FakeSource):
            source.gate.set()
        server.should_exit = True
        thread.join(PATIENCE)
        assert not thread.is_alive()
