"""Check that the installed actstore works on this system. It downloads nothing, and works in a temporary folder.

python scripts/check_platform.py            # every check
python scripts/check_platform.py service    # or some, by name
"""

import argparse
import io
import json
import os
import platform
import subprocess
import sys
import tempfile
import time
import traceback
from collections import OrderedDict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import numpy as np
import psutil
from PIL import Image
from scipy.spatial.distance import cdist

import actstore
from actstore.store.files import write_file

SIZE = 32
SET = "mirror_confusion"
METRICS = "select distinct metric from effects order by metric"
UNTRAINED = ["--model", "squeezenet1_1", "--weights", "random:0", "--size", "64"]


def command_line(lab: actstore.Lab, *arguments: object) -> list[str]:
    return [sys.executable, "-P", "-m", "actstore", *map(str, arguments), "--store", str(lab.store.path)]


def run(lab: actstore.Lab, *arguments: object) -> str:
    """Run a command in a process of its own, and give what it printed."""
    done = subprocess.run(command_line(lab, *arguments), capture_output=True, check=False, timeout=1200)
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    return done.stdout.decode(errors="replace")


def write_images(lab: actstore.Lab) -> Path:
    """Three items of noise, beside the store, with the table that mirror confusion needs."""
    folder = lab.store.path.with_name(SET)
    folder.mkdir()
    for number in range(9):
        pixels = np.random.default_rng(number).integers(0, 256, (SIZE, SIZE, 3), np.uint8)
        Image.fromarray(pixels).save(folder / f"顔{number}.png")
    rows = [
        f"顔{3 * item + offset}.png,{item},{condition}"
        for item in range(3)
        for second, condition in enumerate(["horizontal", "vertical"], 1)
        for offset in (0, second)
    ]
    (folder / "stimuli.csv").write_text("\n".join(["file,item,condition", *rows]), encoding="utf-8")
    return folder


def small_network() -> Any:
    """Its layers have names that Windows keeps for devices."""
    import torch
    from torch import nn

    torch.manual_seed(0)
    head = nn.Sequential(nn.Linear(8 * 15 * 15, 16), nn.Linear(16, 10))
    return nn.Sequential(OrderedDict(con=nn.Conv2d(3, 8, 3, 2), flat=nn.Flatten(), aux=head))


def fill(lab: actstore.Lab) -> None:
    lab.extract(small_network(), write_images(lab), "all", alias="small", size=SIZE)
    lab.analyze()


def check_bytes(lab: actstore.Lab) -> None:
    """a file is stored as it was given, whatever its last byte"""
    for last in range(256):
        write_file(path := lab.store.path / "file", content := bytes([*range(256), last]))
        assert path.read_bytes() == content


def check_commands(lab: actstore.Lab) -> None:
    """extract, analyze on a local cluster, sql, report, export, verify and remove"""
    run(lab, "extract", *UNTRAINED, "--as", "net", "--stimuli", write_images(lab))
    run(lab, "analyze", "--workers", 2)
    assert json.loads(run(lab, "sql", METRICS, "--format", "json")) == [{"metric": "euclidean"}]
    assert "顔0.png" in run(lab, "sql", "select file from stimuli", "--format", "csv")
    assert "mirror confusion" in Path(lab.report()).read_text(encoding="utf-8").lower()
    out = lab.store.path.with_name("input.npy")
    run(lab, "export", out, "--model", "net", "--stimuli", SET, "--layers", "input")
    np.testing.assert_array_equal(np.load(out), lab.activations("net", SET, "input"))
    run(lab, "verify")
    lab.remove(model="net")
    assert not list(lab.store.path.glob("activations/**/c.*"))


def check_battery(lab: actstore.Lab) -> None:
    """run --quick, on a small untrained network"""
    run(lab, "run", *UNTRAINED, "--quick")
    assert lab.sql("select count(distinct property) from verdicts").fetchall() == [(13,)]
    assert (lab.store.path / "report.html").exists()


def check_notebook(lab: actstore.Lab) -> None:
    """a held answer stays usable beside writers, in this process and in another"""
    fill(lab)
    first = lab.sql(METRICS)
    lab.analyze(metrics="cosine")
    second = lab.sql(METRICS)
    run(lab, "analyze", "--metric", "cityblock")
    assert first.fetchall() == [("euclidean",)]
    assert second.fetchall() == [("cosine",), ("euclidean",)]
    assert len(lab.sql(METRICS).fetchall()) == 3


def hold_until_needed(file: BinaryIO) -> bool:
    """Close a file a second after a writer has begun its replacement. False if none did."""
    path, deadline = Path(file.name), time.monotonic() + 120
    with file:
        while not any(path.parent.glob(f"{path.name}.*.partial")) and not was_replaced(file):
            if time.monotonic() > deadline:
                return False
            time.sleep(0.01)
        time.sleep(1)
    return True


def was_replaced(file: BinaryIO) -> bool:
    return not os.path.samestat(os.fstat(file.fileno()), Path(file.name).stat())


def check_readers(lab: actstore.Lab) -> None:
    """a writer replaces records, shards and results that others have open for a moment"""
    fill(lab)
    images = lab.store.path.with_name(SET)
    Image.new("RGB", (SIZE, SIZE), "red").save(images / "red.png")
    with (images / "stimuli.csv").open("a", encoding="utf-8") as table:
        table.write("\nred.png,3,horizontal")
    held = ["results.duckdb", f"sets/{SET}.json", f"activations/small/{SET}/input/c.0.0.0.0"]
    with ThreadPoolExecutor(len(held)) as readers:
        holds = [readers.submit(hold_until_needed, (lab.store.path / name).open("rb")) for name in held]
        lab.extract("small", images, "all")
        assert all(hold.result() for hold in holds)
    assert len(lab.activations("small", SET, "con").to_numpy()) == 10
    assert not lab.verify()


def check_names(lab: actstore.Lab) -> None:
    """models, sets and layers with names that Windows keeps for devices"""
    images = write_images(lab)
    for model, stimuli in [("con", "nul.txt"), ("COM1", "aux")]:
        lab.extract(small_network(), images, "all", alias=model, name=stimuli, size=SIZE)
        assert lab.activations(model, stimuli, "con").to_numpy().shape == (9, 8, 15, 15)
        assert lab.distances(model, stimuli, "aux.0").shape == (9, 9)
    assert json.loads(run(lab, "sql", "select model from models order by all", "--format", "json")) == [
        {"model": "COM1"},
        {"model": "con"},
    ]
    assert not lab.verify()


@contextmanager
def serving(lab: actstore.Lab, *options: object) -> Iterator[Callable[..., Any]]:
    """Give a function that asks a running service. When the service is stopped, its workers must end too."""
    line = command_line(lab, "serve", "--port", 0, *options)
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as service:
        try:
            assert service.stdout
            address, opener = service.stdout.readline().strip(), build_opener(ProxyHandler({}))

            def get(path: str, **parameters: str) -> Any:
                try:
                    return opener.open(f"{address}/{path}?{urlencode(parameters)}", timeout=120)
                except HTTPError as refusal:
                    return refusal

            yield get
            workers = psutil.Process(service.pid).children(recursive=True)
        finally:
            service.terminate()
    assert not psutil.wait_procs(workers, timeout=20)[1]


def check_service(lab: actstore.Lab) -> None:
    """the page, SQL, slices, matrices and figures, beside a writer"""
    fill(lab)
    where = {"model": "small", "stimuli": SET, "layer": "con"}
    values = lab.activations("small", SET, "con").to_numpy()
    vectors = values.reshape(len(values), -1).astype(float)
    with serving(lab, "--max-seconds", 100) as get:
        assert get("main.js").headers.get_content_type() == "text/javascript"
        assert [get(path).status for path in ("", "nul", "a%3Ab*", "..%5Capp.py")] == [200, 404, 404, 404]
        np.testing.assert_array_equal(np.load(io.BytesIO(get("api/activations", **where).read())), values)
        np.testing.assert_allclose(json.load(get("api/distances", **where))["distances"], cdist(vectors, vectors), 1e-6)
        assert get("api/explorer/matrix-figure", **where).read().startswith(b"\x89PNG")
        assert get("api/sql", q="delete from effects").status == 400

        with ThreadPoolExecutor(1) as background:
            writer = background.submit(run, lab, "analyze", "--metric", "cosine")
            while not writer.done():
                assert len(json.load(get("api/sql", q=METRICS))) in (1, 2)
            writer.result()
        assert json.load(get("api/sql", q=METRICS)) == [{"metric": "cosine"}, {"metric": "euclidean"}]


def check_limits(lab: actstore.Lab) -> None:
    """the service stops a query that takes too long or too much memory"""
    fill(lab)
    with serving(lab, "--max-seconds", 8, "--max-memory", "400MB") as get:
        assert "stopped after 8 s" in json.load(get("api/sql", q="select sleep_ms(600000)"))["error"]
        # DuckDB's own limit does not count this memory.
        greedy = "select length(repeat('x', 1500000000 + range)) from range(1)"
        assert "--max-memory" in json.load(get("api/sql", q=greedy))["error"]
        assert json.load(get("api/sql", q="select 1 as one")) == [{"one": 1}]


CHECKS = {
    check.__name__.removeprefix("check_"): check
    for check in (
        check_bytes,
        check_commands,
        check_battery,
        check_notebook,
        check_readers,
        check_names,
        check_service,
        check_limits,
    )
}


def passes(name: str, folder: Path) -> bool:
    (own := folder / name / "données 顔").mkdir(parents=True)  # a user's folders may have spaces and any letters
    started, fault = time.monotonic(), ""
    try:
        CHECKS[name](actstore.open(own / "store"))
    except Exception:
        fault = traceback.format_exc()
    print(f"{'FAILED' if fault else 'ok':6} {name}: {CHECKS[name].__doc__} ({time.monotonic() - started:.0f} s)")
    print(fault, end="", file=sys.stderr)
    sys.stdout.flush()
    return not fault


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checks", nargs="*", metavar="CHECK", help=f"any of: {', '.join(CHECKS)}")
    names = parser.parse_args().checks or list(CHECKS)
    if unknown := set(names) - set(CHECKS):
        parser.error(f"there is no check named {', '.join(sorted(unknown))}")
    print(f"{platform.platform()}, Python {platform.python_version()}", flush=True)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        os.environ.update(ACTSTORE_CACHE=str(Path(folder, "cache")), ACTSTORE_QUIET="1")
        os.environ.pop("ACTSTORE_TOKEN", None)
        failures = sum(not passes(name, Path(folder)) for name in names)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
