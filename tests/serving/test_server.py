"""The server over real sockets, with a model that needs no TensorFlow."""

import contextlib
import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.serving import PREDICT, FakeSource, answer, head, serving, until
from tfengine import UsageError
from tfengine.serving.options import ServingOptions
from tfengine.serving.servable import Candidate
from tfengine.serving.server import ModelServer

MODEL = "/v1/models/default"


def rows(*texts):
    return {"instances": list(texts)}


def capitals(*texts, version=1):
    return 200, {"predictions": [{"text": text.upper(), "version": version} for text in texts]}


def hold(source, client):
    """Keeps the model busy with one request, until the gate is set."""
    source.gate.clear()
    first = client.send(rows("first"))
    until(lambda: source.calls == [["first"]])
    return first


def line_up(client, requests):
    """Queues requests in this order, behind the one that is held."""
    sent = []
    for texts in requests:
        sent.append(client.send(rows(*texts)))
        until(lambda: len(client.server._batcher._waiting) == len(sent))
    return sent


def is_closed(connection):
    with contextlib.suppress(ConnectionResetError):
        return connection.recv(1) == b""
    return True


@pytest.fixture
def source():
    return FakeSource()


@pytest.fixture(scope="module")
def client():
    with serving(FakeSource(), max_body_bytes=1000) as client:
        yield client


def test_rows_and_columns_are_answered_whatever_the_content_type(client):
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    assert client.ask(rows("a", "ü"), headers=form) == capitals("a", "ü")
    columns = {"outputs": {"text": ["A", "B"], "version": [1, 1]}}
    assert client.ask({"inputs": {"source": ["a", "b"]}}) == (200, columns)


def test_status_metadata_and_health(client):
    fine = {"error_code": "OK", "error_message": ""}
    status = {"model_version_status": [{"version": "1", "state": "AVAILABLE", "status": fine}]}
    assert client.ask(path=MODEL) == client.ask(path=f"{MODEL}/versions/1") == (200, status)
    code, metadata = client.ask(path=f"{MODEL}/metadata")
    assert (code, metadata) == client.ask(path=f"{MODEL}/versions/001/metadata")
    assert metadata["model_spec"] == {"name": "default", "signature_name": "", "version": "1"}
    assert client.ask(path="/health") == (200, {"status": "ready"})


def test_the_signature_parses_as_tensorflows_own_message(client):
    from google.protobuf.json_format import ParseDict
    from tensorflow import as_dtype
    from tensorflow.core.protobuf.meta_graph_pb2 import SignatureDef

    signatures = client.ask(path=f"{MODEL}/metadata")[1]["metadata"]["signature_def"]
    signature = ParseDict(signatures["signature_def"]["serving_default"], SignatureDef())
    assert as_dtype(signature.inputs["source"].dtype).name == "string"
    assert as_dtype(signature.outputs["version"].dtype).name == "int64"
    assert [dim.size for dim in signature.inputs["source"].tensor_shape.dim] == [-1]


@pytest.mark.parametrize(
    ("body", "path", "status"),
    [
        (rows("a"), "/v1/models/other:predict", 404),
        (rows("a"), f"{MODEL}:classify", 404),
        (rows("a"), f"{MODEL}/versions/2:predict", 404),
        pytest.param(None, f"{MODEL}/versions/{'9' * 5000}", 404, id="digits"),
        (None, f"{MODEL}/", 404),
        (None, PREDICT, 405),
        ("{", PREDICT, 400),
    ],
)
def test_an_error_is_json(client, body, path, status):
    code, content = client.ask(body, path)
    assert code == status and list(content) == ["error"]


def test_no_label_holds_a_users_text(client):
    client.ask(rows("zebra"), "/v1/models/zebra:predict?zebra")
    client.ask(rows("zebra"), f"{MODEL}/versions/zebra:predict")
    before = client.metric("tfengine_requests_total", code="200")
    assert client.ask(rows("zebra"), f"{MODEL}/versions/1:predict") == capitals("zebra")
    assert client.metric("tfengine_requests_total", code="200") == before + 1
    assert "zebra" not in str(client.samples())


def test_a_large_body_is_refused_before_it_ends(client):
    assert answer(client.raw(head("Content-Length: 1001")))[0] == 413
    chunks = b"258\r\n%s\r\n" % (b" " * 600) * 2
    assert answer(client.raw(head("Transfer-Encoding: chunked") + chunks))[0] == 413
    largest = json.dumps(rows("a")).ljust(1000).encode()
    assert client.ask(largest) == client.ask(iter([largest[:9], largest[9:]])) == capitals("a")


def test_a_client_that_sends_all_before_it_reads_still_hears_its_refusal(client):
    assert client.ask(b" " * 20_000_000, headers={"Connection": "close"})[0] == 413


def test_a_connection_goes_on_after_a_refusal(client):
    connection = client.send(b" " * 100_000)
    assert b"limit of 1,000 bytes" in connection.getresponse().read()
    connection.request("POST", PREDICT, json.dumps(rows("a")))
    assert answer(connection) == capitals("a")


def test_waiting_requests_run_together_up_to_the_batch_size(source):
    requests = [["a"], ["b", "c"], ["d"], ["e", "f", "g", "h"], ["i"]]
    with serving(source, max_batch_size=3) as client:
        hold(source, client)
        sent = line_up(client, requests)
        source.gate.set()
        assert [answer(each) for each in sent] == [capitals(*texts) for texts in requests]
    assert source.calls[1:] == [["a", "b", "c"], ["d"], ["e", "f", "g", "h"], ["i"]]


def test_a_lone_client_is_never_held_for_others(source, monkeypatch):
    monkeypatch.setattr("tfengine.serving.batcher._WAIT_SHARE", 1e9)
    monkeypatch.setattr("tfengine.serving.batcher._LONGEST_WAIT", 1e9)
    with serving(source) as client:
        assert [client.ask(rows(text)) for text in "abc"] == [capitals(text) for text in "abc"]


def test_a_bad_example_fails_only_its_own_request(source, messages):
    requests = [["a"], ["b", "unanswered"], ["c"], ["d", "malformed"], ["crash"], ["e", "f"]]
    with serving(source) as client:
        hold(source, client)
        sent = line_up(client, requests)
        source.gate.set()
        assert [answer(each) for each in sent] == [
            capitals("a"),
            (400, {"error": "instances[1]: not answered."}),
            capitals("c"),
            (400, {"error": "instances[1]: a bracket is missing."}),
            (500, {"error": "The model failed on this request. The server's log says why."}),
            capitals("e", "f"),
        ]
    assert len(source.calls[1]) == 9
    assert sum("a secret path" in each for each in messages) == 1


def test_a_full_queue_refuses_on_the_headers_alone_and_recovers(source):
    with serving(source, max_queue=2) as client:
        first, [second] = hold(source, client), line_up(client, [["a"]])
        assert answer(client.raw(head("Content-Length: 500")))[0] == 503
        assert client.ask(path="/health")[0] == 200
        source.gate.set()
        assert (answer(first), answer(second)) == (capitals("first"), capitals("a"))
        assert client.ask(rows("b")) == capitals("b")


def test_clients_that_vanish_free_their_places_and_cost_no_work(source):
    with serving(source) as client:
        running, waiting = hold(source, client), line_up(client, [["gone"], ["stays"]])
        sending = client.raw(head("Content-Length: 500") + b"{")
        client.wait_for_queue(4)
        for each in (running, waiting[0], sending):
            each.close()
        client.wait_for_queue(1)
        source.gate.set()
        assert answer(waiting[1]) == capitals("stays")
        assert client.metric("tfengine_requests_total", code="499") == 3
    assert source.calls == [["first"], ["stays"]]


def test_stalled_clients_are_dropped_but_one_that_waits_for_the_model_is_not(source):
    with serving(source, client_timeout_secs=1) as client:
        patient = hold(source, client)
        silent, in_headers = client.raw(b""), client.raw(b"POST /v1")
        assert answer(client.raw(head("Content-Length: 500") + b"{"))[0] == 408
        assert is_closed(silent) and is_closed(in_headers)
        source.gate.set()
        assert answer(patient) == capitals("first")


def test_a_client_that_does_not_read_is_dropped(source):
    limits = dict.fromkeys(["max_body_bytes", "max_length"], 10**8)
    with serving(source, client_timeout_secs=2, **limits) as client:
        client.send(rows("a" * 8_000_000))  # More than the sockets hold.
        until(lambda: source.calls)
        until(lambda: not client.server.server_state.connections)


def test_a_stalled_body_gives_its_place_to_a_new_request(source, monkeypatch):
    with serving(source, max_queue=1) as client:
        monkeypatch.setattr("tfengine.serving.admission.STALL_SECONDS", 1e9)
        stalled = client.raw(head("Content-Length: 500"))
        client.wait_for_queue(1)
        assert client.ask(rows("a"))[0] == 503
        monkeypatch.setattr("tfengine.serving.admission.STALL_SECONDS", 0)
        assert client.ask(rows("a")) == capitals("a")
        assert answer(stalled)[0] == 408


def test_a_connection_past_the_limit_is_closed(source):
    with serving(source, max_connections=1) as client:
        first = hold(source, client)
        assert is_closed(client.raw(b""))
        source.gate.set()
        assert answer(first) == capitals("first")


def test_a_waiting_request_is_answered_by_the_version_that_took_it(source):
    with serving(source) as client:
        hold(source, client)
        pinned = client.send(rows("a"), f"{MODEL}/versions/1:predict")
        until(lambda: client.server._batcher._waiting)
        source.candidate = Candidate(2, None, "b")
        client.server.reloader.poll()
        later = client.send(rows("b"))
        client.wait_for_queue(3)
        source.gate.set()
        assert (answer(pinned), answer(later)) == (capitals("a"), capitals("b", version=2))


def test_reloads_under_load_lose_no_request(source, monkeypatch):
    monkeypatch.setattr("tfengine.serving.reloader.gc.collect", lambda: None)  # It is slow here.

    def ask_until_the_last_version(number):
        versions = [0]
        while versions[-1] < 4:
            status, content = client.ask(rows(text := f"c{number} r{len(versions)}"))
            assert status == 200 and content["predictions"][0]["text"] == text.upper()
            versions.append(content["predictions"][0]["version"])
            if number == 0:
                source.candidate = Candidate(min(versions[-1] + 1, 4), None, "a")
        return versions

    with serving(source, poll_secs=0.01) as client, ThreadPoolExecutor(4) as pool:
        seen = list(pool.map(ask_until_the_last_version, range(4)))
        assert client.metric("tfengine_reloads_total", result="loaded") == 3
    assert all(each == sorted(each) for each in seen)


def test_draining_answers_what_has_arrived_and_takes_no_more(source):
    with serving(source) as client:
        first, [second] = hold(source, client), line_up(client, [["a"]])
        client.server.should_exit = True
        until(lambda: not client.server.servers[0].is_serving())
        source.gate.set()
        assert (answer(first), answer(second)) == (capitals("first"), capitals("a"))


def test_what_is_left_after_the_time_to_drain_gets_503(source):
    with serving(source, drain_secs=0) as client:
        first = hold(source, client)
        client.server.should_exit = True
        assert answer(first) == (503, {"error": "The server has stopped."})


def test_a_port_in_use_is_refused_before_the_model_loads(source):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        options = ServingOptions(port=taken.getsockname()[1])
        with pytest.raises(UsageError, match=r"already in use\. Choose another --port"):
            ModelServer(source, options)
    assert source.loads == 0


@pytest.mark.parametrize(
    "options",
    [
        {"name": "a/b"},
        {"host": ""},
        {"port": 65536},
        {"client_timeout_secs": 0},
        {"poll_secs": float("nan")},
    ],
)
def test_a_bad_option_is_named(options):
    with pytest.raises(UsageError, match=f"--{next(iter(options))} "):
        ServingOptions(**options)
