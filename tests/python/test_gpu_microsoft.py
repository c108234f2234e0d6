"""ONNX Runtime's operators for transformers on the GPU, with no fallback, against the CPU."""

from functools import partial

import numpy as np
import pytest

import tiercel
from arrays import normal
from gpu import CPU, GPU_ALONE, check_on_gpu, needs_gpu, needs_mock, no_complaints
from gpu_models import bytes_crossed
from microsoft_cases import (
    FEATURES,
    HEADS,
    STEPS,
    WIDTH,
    group_query,
    masks,
    multi_head,
    projecting,
    with_rotary,
)
from microsoft_models import (
    CACHES,
    FourBitWriter,
    Writer,
    decode,
    decoding_steps,
    empty_caches,
    encoder_feeds,
    make_decoder,
    make_encoder,
)
from one_node import assert_same, make_session

pytestmark = needs_gpu


def check_case(case, **options):
    assert "attention" in check_on_gpu(case.model, case.feeds, variants=["free"], **options)


@pytest.mark.parametrize("step", STEPS)
def test_steps(step):
    check_case(with_rotary(group_query(*STEPS[step], local_window_size=3)))


@pytest.mark.parametrize("feature", FEATURES)
def test_features(feature):
    check_case(FEATURES[feature](group_query(*STEPS["prompts into a fixed capacity"])))


@pytest.mark.parametrize("step", [(40, 0, [40, 9]), (20, 170, [190]), (1, 1100, [1030])])
@pytest.mark.parametrize("window", [-1, 35])
def test_windows_and_sinks_among_warps_and_blocks(step, window):
    case = group_query(*step, local_window_size=window).but({11: normal(HEADS) + 3})
    check_case(case.as_float16() if step[0] == 20 else case)


@pytest.mark.parametrize("last_key", [-2, 7, 2**31 - 2])
def test_lengths_are_checked(last_key):
    case = group_query(3, 4, [7]).but({5: np.int32([last_key])})
    with pytest.raises(tiercel.Error, match=f"from 0 to 7, found {last_key + 1}"):
        make_session(case.model, providers=GPU_ALONE).run(None, case.feeds)


@pytest.mark.parametrize("form", masks(8))
def test_masks(form):
    mask = masks(8)[form]
    check_case(multi_head(past=3, unidirectional=1).but({3: normal(3 * WIDTH), 4: mask}))
    check_case(projecting(3).but({3: mask}).as_float16(), atol=5e-3)


def test_rotary_attention():
    case = projecting(3, do_rotary=1)
    assert "rotary embedding" in check_on_gpu(case.model, case.feeds, variants=["fixed"])


# Float16 is rounded after each of some thirty kernels on the GPU, and only at the end on the CPU.
PRECISIONS = [(np.float32, None), (np.float16, 2e-2)]


@pytest.mark.parametrize(("dtype", "atol"), PRECISIONS)
def test_an_encoder(dtype, atol):
    check_on_gpu(make_encoder(Writer(dtype)), encoder_feeds(7), atol=atol, variants=["fixed"])


@pytest.mark.parametrize(("dtype", "atol"), PRECISIONS)
@pytest.mark.parametrize(("writer", "capacity"), [(Writer, 0), (Writer, 12), (FourBitWriter, 0)])
def test_a_decoder(dtype, atol, writer, capacity):
    model = make_decoder(writer(dtype))
    gpu, cpu = (make_session(model, providers=each) for each in (GPU_ALONE, CPU))
    with no_complaints():
        results = decode(partial(gpu.run, None), capacity, dtype)
    assert_same(results, decode(partial(cpu.run, None), capacity, dtype), atol=atol)


@needs_mock
@pytest.mark.parametrize("capacity", [0, 12])
def test_a_linked_cache_stays_on_the_gpu(capacity):
    model = make_decoder(Writer(np.float32))
    expected = decode(partial(make_session(model, providers=CPU).run, None), capacity)
    session = make_session(model, providers=GPU_ALONE)
    binding = session.io_binding()
    for name, cache in empty_caches(capacity).items():
        binding.bind_cpu_input(name, cache)
        binding.link(f"new_{name}", name)
    binding.bind_output(model.graph.output[0].name)
    crossed = []
    for feeds, (logits, *_) in zip(decoding_steps(), expected, strict=True):
        for name, value in feeds.items():
            binding.bind_cpu_input(name, value)
        before = sum(bytes_crossed())
        session.run_with_iobinding(binding)
        assert_same(binding.copy_outputs_to_cpu(), [logits])
        crossed.append(sum(bytes_crossed()) - before)
    caches = [binding.get_output(f"new_{name}").numpy() for name in CACHES]
    assert_same(caches, expected[-1][1:])
    assert max(crossed[1:]) < caches[0].nbytes
