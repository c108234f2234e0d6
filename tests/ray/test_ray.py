"""tiercel.batch on a real Ray cluster of one machine. `make test-ray` gives it only loopback."""

import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

from bench.networks import build_network

PICTURES = 400


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "expected no network"
    folder = tmp_path_factory.mktemp("job")
    (folder / "model.onnx").write_bytes(build_network("squeezenet").SerializeToString())
    (folder / "in").mkdir()
    for index in range(PICTURES):
        pixels = np.random.default_rng(index).integers(0, 256, (16, 16, 3), np.uint8)
        Image.fromarray(pixels).save(folder / f"in/{index:03}.png")
    (folder / "in/broken.png").write_text("not a picture")
    assert start(folder, "local.parquet").wait() == 0
    return folder


def start(folder, output, *options):
    command = [sys.executable, "-m", "tiercel.batch", "model.onnx", "in", output]
    settings = os.environ | {"RAY_USAGE_STATS_ENABLED": "0"}
    return subprocess.Popen([*command, "--pixel-range", "0..1", *options], cwd=folder, env=settings)


def assert_same_rows(folder, output):
    local = pq.read_table(folder / "local.parquet")
    assert local.num_rows == PICTURES
    assert local.column(1)[0] != local.column(1)[1]
    assert pq.read_table(folder / output).equals(local)


def workers():
    """The processes in this network namespace that Ray has named after our class."""
    own = Path("/proc/self/ns/net").readlink()
    for process in Path("/proc").glob("[0-9]*"):
        try:
            is_worker = b"(_Worker)" in (process / "cmdline").read_bytes()
            if is_worker and (process / "ns/net").readlink() == own:
                yield int(process.name)
        except OSError:
            continue


def test_ray_gives_the_rows_of_the_local_job(folder):
    assert start(folder, "ray.parquet", "--ray", "local").wait(300) == 0
    assert_same_rows(folder, "ray.parquet")


def test_so_it_does_when_its_workers_are_killed_midway(folder):
    job = start(folder, "killed.parquet", "--ray", "local")
    parts = folder / "killed.parquet.tiercel-parts"
    while not any(parts.glob("*.arrow")):
        assert job.poll() is None
        time.sleep(0.01)
    victims = list(workers())
    for victim in victims:
        os.kill(victim, signal.SIGKILL)
    assert victims
    assert len(list(parts.glob("*.arrow"))) < PICTURES // 64
    assert job.wait(300) == 0
    assert_same_rows(folder, "killed.parquet")
