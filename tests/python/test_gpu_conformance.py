"""ONNX's conformance suite through the GPU's placement, lowering and copies."""

import functools
from types import SimpleNamespace

import pytest

import tiercel
from conformance import EXCLUSIONS, collect_cases
from gpu import GPU, gpu_kernels, needs_gpu, no_complaints
from tiercel import backend

pytestmark = needs_gpu

# Raise these when the GPU learns an operator. They keep it from losing one unnoticed.
FEWEST_WITHOUT_FALLBACK = 1330
FEWEST_WITH_KERNELS = 1310


@functools.lru_cache(maxsize=1)
def open_session(model, providers):
    """A case that is run again meets the same session, which records the run and replays it."""
    return tiercel.InferenceSession(
        model, tiercel.SessionOptions(intra_op_num_threads=1), providers
    )


class Runner:
    """The back end that the cases see. It shows `observe` each session before running it."""

    providers = tuple(GPU)
    supports_device = staticmethod(backend.supports_device)

    def observe(self, session):
        pass

    def prepare(self, model, *_, **__):
        session = open_session(model.SerializeToString(), self.providers)
        self.observe(session)
        names = [value.name for value in session.get_inputs()]
        return SimpleNamespace(
            run=lambda inputs: session.run(None, dict(zip(names, inputs, strict=True)))
        )


RUNNER = Runner()
CASES = {name: case for name, case in collect_cases(RUNNER).items() if name not in EXCLUSIONS}


def passes_on_cpu(name):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(RUNNER, "providers", ("CPUExecutionProvider",))
        try:
            CASES[name]()
        except (AssertionError, tiercel.Error):
            return False
    return True


@pytest.mark.parametrize("name", CASES)
def test_onnx_case(name):
    try:
        with no_complaints():
            # Only a session's first run draws the random numbers that its seed promises.
            for _ in range(1 if "training_dropout" in name else 3):
                CASES[name]()
    except (AssertionError, tiercel.Error):
        # The GPU's machine may have a newer ONNX, with cases that the exclusions do not know.
        if not passes_on_cpu(name):
            pytest.xfail("it fails on the CPU too")
        raise


class CompiledError(Exception):
    """Ends a case as soon as its model is compiled."""


def test_enough_cases_need_no_fallback(monkeypatch, record_property):
    kernel_counts = []

    def observe(session):
        if not any(step.fallback for step in session.get_steps()):
            kernel_counts.append(len(gpu_kernels(session)))
        raise CompiledError

    monkeypatch.setattr(RUNNER, "observe", observe)
    for case in CASES.values():
        with pytest.raises((CompiledError, tiercel.Error)):
            case()
    with_kernels = sum(count > 0 for count in kernel_counts)
    record_property(
        "summary",
        f"{len(kernel_counts)} of {len(CASES)} conformance cases need no fallback to the CPU: "
        f"{with_kernels} run kernels on the GPU, and the others are views, sizes or constants",
    )
    assert len(kernel_counts) >= FEWEST_WITHOUT_FALLBACK
    assert with_kernels >= FEWEST_WITH_KERNELS
