import re
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest
from support import cli, contents

from actstore.errors import ActstoreError
from actstore.service.access import check_address
from actstore.service.errors import BusyError
from actstore.service.limits import CONNECTIONS
from actstore.service.spool import MOST_WAITING, SpooledAnswer

TOKEN = "a-token-for-these-tests"
ENDLESS = "select count(*) from range(1000000000000) where hash(range) = 7"
MANY = {"model": "tiny", "stimuli": "a/b:c"}
LARGE_SLICE = (
    b"GET /api/activations?model=tiny&stimuli=a/b:c&layer=features.0"
    + b"&file=001.png" * 400
    + b" HTTP/1.1\r\nHost: localhost\r\n\r\n"
)
FORBIDDEN = [
    "from read_text('{secret}')",
    "from read_csv('{secret}')",
    "from '{secret}'",
    "from glob('{folder}/*')",
    "from read_blob('{database}')",
    "from read_duckdb('{database}', table_name = 'models')",
    "copy (select 1) to '{secret}'",
    "copy (select 1) to '{database}.wal'",
    "with w as (copy (select 1) to '{secret}') select 1",
    "with w as (copy (select 1) to '{database}.wal') select 1",
    "from query('with w as (copy (select 1) to ''{secret}'') select 1')",
    "select 1; copy (select 1) to '{secret}'",
    "select 1'); copy (select 1) to '{secret}'; --",
    "export database '{folder}/export'",
    "attach '{folder}/new.duckdb'",
    "detach results",
    "install '{folder}/mine.duckdb_extension'",
    "load '{folder}/mine.duckdb_extension'",
    "set enable_external_access = true",
    "reset lock_configuration",
    "pragma threads = 8",
    "from enable_logging(storage = 'file', storage_path = '{folder}/log')",
    "from enable_profiling(save_location = '{folder}/profile.json')",
    "delete from effects",
    "with w as (delete from effects returning *) from w",
    "create table memory.kept as select 1",
    "create secret (type http)",
    "from context",  # a Python variable in the worker
]


def until(condition):
    deadline = time.monotonic() + 20
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def refused(response, status, said):
    assert response.status_code == status, response.text[:300]
    assert said in response.json()["error"]


@pytest.fixture(scope="module")
def strict(filled, serving):
    """Low limits, and a token."""
    limits = ["--max-memory", "400MB", "--max-rows", 100, "--max-bytes", "1MB", "--max-images", 30]
    with serving(filled, *limits, ACTSTORE_TOKEN=TOKEN) as server:
        server.http.headers["Authorization"] = f"Bearer {TOKEN}"
        yield server


def test_sql_cannot_touch_files_extensions_settings_or_data(server, filled, tmp_path):
    secret = tmp_path / "secret.csv"
    secret.write_text("word\nconfidential\n")
    before = contents(tmp_path), contents(filled.store.path)
    for template in FORBIDDEN:
        statement = template.format(secret=secret, folder=tmp_path, database=filled.store.path / "results.duckdb")
        response = server.sql(statement)
        assert (response.status_code, "confidential" in response.text) == (400, False), statement
    assert (contents(tmp_path), contents(filled.store.path)) == before
    refused(server.sql("delete from effects"), 400, "only reads")


def test_a_query_leaves_nothing_for_the_next(server):
    register = "from register_external_resource_type('t', kind = 'catalog', create_function = 'range')"
    assert server.sql(register).status_code == 200
    assert server.sql("from duckdb_external_resource_types()").json() == []
    assert server.sql("select 'private' as word", "arrow").status_code == 200
    refused(server.sql("from answer"), 400, "does not exist")
    draws = [(server.sql("select setseed(0.5)"), server.sql("select random()").text)[1] for _ in range(2)]
    assert draws[0] != draws[1]


def test_limits_on_size_refuse_and_do_not_truncate(strict):
    assert len(strict.sql("from range(100)").json()) == 100
    refused(strict.sql("from range(101)"), 422, "--max-rows")
    refused(strict.sql("from range(1000000000000)"), 422, "more than 100 rows")
    refused(strict.sql("select repeat('x', 20000) from range(100)"), 422, "--max-bytes")
    refused(strict.sql("select 1" + " " * 64_000), 413, "64,000 bytes")
    refused(strict.sql(iter([b" " * 10_000] * 7)), 413, "64,000 bytes")
    refused(strict.sql(b"select '\xff'"), 400, "UTF-8")
    refused(strict.get("activations", **MANY, layer="features.0"), 422, "6.6 MB")
    assert strict.get("activations", **MANY, layer="features.0", rows=":6").status_code == 200
    for path in ("distances", "explorer/matrix-figure"):
        refused(strict.get(path, **MANY, layer="classifier.4"), 422, "--max-images")
        refused(strict.get(path, **MANY, layer="features.0", rows=":7"), 422, "--max-bytes")


@pytest.mark.parametrize("ending", [b"", b" HTTP/1.1\r\nHost: localhost\r\n\r\n"], ids=["endless", "whole"])
def test_an_oversized_header_is_refused(server, ending):
    with socket.create_connection(("127.0.0.1", server.http.base_url.port), 10) as connection:
        connection.sendall(b"GET /api/catalogue?q=" + b"x" * 65_000 + ending)
        assert connection.recv(12)[9:] == b"400"
    assert server.get("catalogue", q="x" * 60_000).status_code == 200


def test_connections_beyond_the_limit_are_refused_until_some_close(server):
    with ExitStack() as held:
        for _ in range(CONNECTIONS):
            held.enter_context(socket.create_connection(("127.0.0.1", server.http.base_url.port), 10))
        until(lambda: server.get("catalogue").status_code == 503)
    until(lambda: server.get("catalogue").status_code == 200)


@pytest.mark.parametrize(
    "statement",
    [
        "select list(range) from range(200000000)",
        "select length(repeat('x', 1500000000 + range)) from range(1)",  # DuckDB's own limit does not count this
    ],
)
def test_the_memory_limit(strict, statement):
    refused(strict.sql(statement), 422, "--max-memory")
    assert strict.sql("select 1 as one").json() == [{"one": 1}]


@pytest.mark.skipif(sys.platform == "win32", reason="it stands in for Windows' launcher with a shell script")
def test_the_memory_limit_holds_for_a_worker_behind_a_launcher(filled, serving, tmp_path):
    """The python.exe of a virtual environment on Windows only starts the real one."""
    launcher, plugin = tmp_path / "python", tmp_path / "plugin.py"
    launcher.write_text(f'#!/bin/sh\n"{sys.executable}" "$@" <&0\nexit\n')
    launcher.chmod(0o755)
    plugin.write_text(f"import sys\nsys.executable = {str(launcher)!r}")
    with serving(filled, "--max-memory", "400MB", "--plugin", plugin) as server:
        assert server.sql("select 1").status_code == 200
        (worker,) = server.workers()[0].children()
        refused(server.sql("select length(repeat('x', 1500000000 + range)) from range(1)"), 422, "--max-memory")
        until(lambda: not worker.is_running())


@pytest.fixture(scope="module")
def impatient(filled, serving, tmp_path_factory):
    plugin = tmp_path_factory.mktemp("impatient") / "plugin.py"
    plugin.write_text("from actstore.service import limits\nlimits.STALLED_SECONDS = 1")
    with serving(filled, "--max-seconds", 3, "--plugin", plugin) as server:
        yield server


def sending(server, request):
    connection = socket.create_connection(("127.0.0.1", server.http.base_url.port), 20)
    connection.sendall(request)
    return connection


def test_a_client_that_stalls_in_its_statement_is_dropped(impatient):
    unfinished = b"POST /api/sql HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\nselect"
    with sending(impatient, unfinished) as connection, connection.makefile("rb") as answer:
        assert answer.read().startswith(b"HTTP/1.1 408")  # read() returns once the service has closed it


@pytest.mark.parametrize("answered_first", [False, True])
@pytest.mark.parametrize("sent", [b"", b"GET /api/models HTTP/1.1\r\nHost: loc"])
def test_a_client_that_never_finishes_its_headers_is_dropped(impatient, answered_first, sent):
    with sending(impatient, b"HEAD / HTTP/1.1\r\nHost: localhost\r\n\r\n" * answered_first) as connection:
        assert not answered_first or connection.recv(10_000).startswith(b"HTTP/1.1 200")
        connection.sendall(sent)
        assert connection.recv(1) == b""


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the answer is given up, but the connection stays")
def test_a_client_that_stops_reading_is_dropped(impatient):
    service = psutil.Process(impatient.process.pid)
    with sending(impatient, LARGE_SLICE) as connection:
        assert connection.recv(12) == b"HTTP/1.1 200"
        until(lambda: [link.status for link in service.net_connections()] == [psutil.CONN_LISTEN])


def test_an_unread_answer_is_given_up_without_help_from_the_system(filled, serving, tmp_path):
    """As on Windows and macOS, whose sockets wait for a client for ever."""
    plugin = tmp_path / "plugin.py"
    plugin.write_text(
        "import socket\n"
        "from actstore.service import app, connections\n"
        "connections.STALLED_SECONDS = 1\n"
        "app.listen = lambda host, port: connections.Listener(socket.create_server((host, port)))"
    )
    with serving(filled, "--plugin", plugin) as server, sending(server, LARGE_SLICE) as connection:
        assert any("without completing response" in line for line in server.process.stderr)
        with connection.makefile("rb") as answer:
            head, _, body = answer.read().partition(b"\r\n\r\n")
    assert 0 < len(body) < int(re.search(rb"content-length: (\d+)", head)[1])


def test_a_slow_client_is_not_dropped(impatient):
    query = "select repeat('x', 1000) from range(20000)"
    with impatient.http.stream("GET", "/api/sql", params={"q": query, "format": "csv"}) as response:
        lengths = [(time.sleep(0.03), len(piece))[1] for piece in response.iter_bytes(200_000)]  # three seconds
    assert sum(lengths) == int(response.headers["content-length"]) > 20_000_000


def test_runaway_queries_are_stopped_and_others_are_answered_meanwhile(impatient):
    with ThreadPoolExecutor(5) as clients:
        runaways = [clients.submit(impatient.sql, query) for query in [ENDLESS, *["select sleep_ms(600000)"] * 4]]
        until(lambda: len(impatient.workers()) >= 5)  # so the first four are giving up their places
        assert impatient.sql("select 1 as one").json() == [{"one": 1}]
        assert not all(runaway.done() for runaway in runaways)
        errors = [runaway.result().json()["error"] for runaway in runaways]
        assert sum("stopped after 3 s" in error for error in errors) >= 4
        assert all("stopped after 3 s" in error or "long requests are running" in error for error in errors)
        until(lambda: len(impatient.workers()) <= 1)


def test_no_query_outlives_its_client_its_worker_or_the_service(filled, serving):
    def asking(server):
        assert server.sql("select 1").status_code == 200
        (worker,) = server.workers()
        spent = worker.cpu_times().user
        connection = socket.create_connection(("127.0.0.1", server.http.base_url.port), 20)
        head = f"POST /api/sql HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(ENDLESS)}\r\n\r\n"
        connection.sendall((head + ENDLESS).encode())
        until(lambda: worker.cpu_times().user > spent + 0.1)
        return connection, worker

    with serving(filled) as server:
        connection, worker = asking(server)
        connection.close()
        until(lambda: not worker.is_running())

        connection, worker = asking(server)
        with connection:
            worker.kill()
            assert connection.recv(12) == b"HTTP/1.1 500"

        connection, worker = asking(server)
        with connection:
            server.process.kill()
            until(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)


def test_answers_that_wait_for_their_clients_cannot_fill_the_disk():
    waiting, large = set(), bytes(2_000_000)
    *admitted, last = (SpooledAnswer("text/csv", len(large), waiting) for _ in range(MOST_WAITING + 1))
    for spool in admitted:
        spool.write(large)
    with pytest.raises(BusyError):
        last.write(large)
    for spool in [*admitted, last]:
        spool.close()
    assert not waiting


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:9000"}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Host": "localhost:9000", "Origin": "http://localhost:9000", "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Host": "rebound.example"}, 403),
        ({"Host": "127.0.0.1.example:8000"}, 403),
        ({"Host": "localhost.example", "X-Forwarded-Host": "localhost"}, 403),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
    ],
)
def test_without_a_token_the_host_and_the_origin_are_checked(server, headers, status):
    response = server.http.post("/api/sql", content="select 1", headers=headers)
    assert response.status_code == status
    assert "default-src 'none'" in response.headers["content-security-policy"]
    assert "access-control-allow-origin" not in response.headers


def test_with_a_token_every_route_needs_it(strict):
    paths = strict.http.get("/openapi.json", headers={"Authorization": ""}).json()["paths"]
    assert len(paths) > 10
    for path, methods in paths.items():
        for method in methods:
            refused(strict.http.request(method, path, headers={"Authorization": ""}), 401, "token")
    for wrong in (TOKEN, f"Basic {TOKEN}", f"Bearer {TOKEN[:-1]}", f"Bearer {TOKEN}x", "Bearer é".encode()):
        refused(strict.http.get("/api/catalogue", headers={"Authorization": wrong}), 401, "token")
    for disguised in ("/%61pi/catalogue", "/docs/%2e%2e/api/catalogue", "/%2e%2e/access.py"):
        assert strict.http.get(disguised, headers={"Authorization": ""}).status_code in (401, 404)
    assert strict.http.get("/api/catalogue", headers={"Host": "lab.example"}).status_code == 200
    assert strict.sql("select 1").status_code == 200
    assert not any("ACTSTORE_TOKEN" in worker.environ() for worker in strict.workers())


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "lab.example", "localhost.example"])
def test_any_address_but_loopback_needs_a_token(filled, host, monkeypatch):
    monkeypatch.delenv("ACTSTORE_TOKEN", raising=False)
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("it went on to listen"))
    result = cli(filled, "serve", "--host", host)
    assert result.exit_code == 1
    assert "needs a token" in result.output
    check_address(host, TOKEN)
    with pytest.raises(ActstoreError, match="16 or more"):
        check_address(host, "short")


def test_a_port_that_is_taken_and_a_store_that_is_missing_are_explained(server, filled, lab):
    assert "another --port" in cli(filled, "serve", "--port", server.http.base_url.port).output
    assert "There is no store" in cli(lab, "serve").output


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="reads the loaded libraries from /proc")
def test_the_service_loads_no_network_runtime_and_opens_no_connection(server):
    assert server.get("picture", **MANY, file="001.png").status_code == 200
    assert server.get("explorer/matrix-figure", **MANY, layer="classifier.4").status_code == 200
    for process in [psutil.Process(server.process.pid), *server.workers()]:
        loaded = Path(f"/proc/{process.pid}/maps").read_text()
        assert "numpy" in loaded or "duckdb" in loaded
        assert "libtorch" not in loaded
        assert "onnxruntime" not in loaded
        assert all(link.laddr.port == server.http.base_url.port for link in process.net_connections())
