"""Runs the chunks of a job on Ray Data, which also replaces a worker that dies."""

import os
import pickle
from collections.abc import Callable, Iterator, Mapping

import pyarrow as pa

from tiercel._errors import Error
from tiercel._session import InferenceSession
from tiercel.batch._job import Job, Part
from tiercel.batch._parts import decode, encode
from tiercel.batch._sources import Chunk

# Ray reads this when it starts a cluster of its own. Tiercel makes no connection unasked.
os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")

import ray


class _Worker:
    def __init__(self, description: bytes) -> None:
        origin, settings, schema = pickle.loads(description)
        self._job = Job(InferenceSession(*origin), settings, schema)

    def __call__(self, block: pa.Table) -> pa.Table:
        chunks = map(pickle.loads, block["chunk"].to_pylist())
        parts = pa.array([encode(self._job.run(chunk)) for chunk in chunks], pa.large_binary())
        return pa.table({"index": block["index"], "part": parts})


def run_on_ray(
    address: str, job: Job, chunks: Mapping[int, Chunk], advance: Callable[[int], object]
) -> Iterator[tuple[int, Part]]:
    """In any order."""
    origin, settings, schema = job.for_workers()
    rows = [{"index": index, "chunk": pickle.dumps(chunk)} for index, chunk in chunks.items()]
    is_ours = not ray.is_initialized()
    if is_ours:
        try:
            ray.init(address, logging_level="warning")
        except (ConnectionError, ValueError) as error:
            raise Error(f"cannot reach Ray at {address!r}: {error}") from None
    try:
        blocks = ray.data.from_items(rows, override_num_blocks=len(rows))
        blocks.context.enable_progress_bars = False
        results = blocks.map_batches(
            _Worker,
            fn_constructor_args=(pickle.dumps((origin, settings, schema)),),
            batch_size=None,
            batch_format="pyarrow",
            compute=ray.data.ActorPoolStrategy(min_size=1, max_size=len(rows)),
            num_cpus=origin.options.intra_op_num_threads,
            num_gpus=int(job.uses_gpu()),
        )
        for block in results.iter_batches(batch_size=None, batch_format="pyarrow"):
            for row in block.to_pylist():
                advance(len(chunks[row["index"]]))
                yield row["index"], decode(row["part"])
    finally:
        if is_ours:
            ray.shutdown()
