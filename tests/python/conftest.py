"""What every Python test shares."""

import os
from pathlib import Path

import pytest

from places import SHARED

# ONNX Runtime reads this when it is imported, and pytest imports this file before any test.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


@pytest.fixture(scope="session")
def shared() -> Path:
    """The folder of trained models and pictures that may lie beside the repository."""
    if not SHARED.is_dir():
        pytest.skip(f"needs the trained models and pictures in {SHARED}, which is absent")
    return SHARED


@pytest.fixture
def scratch_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    """Makes an empty folder the current one, for tests of the command."""
    monkeypatch.setenv("TIERCEL_COMMAND", str(Path(os.environ["TIERCEL_COMMAND"]).resolve()))
    monkeypatch.chdir(tmp_path)


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    """Shows what tests have recorded with `record_property("summary", text)`."""
    for report in terminalreporter.getreports("passed") + terminalreporter.getreports("failed"):
        for name, text in getattr(report, "user_properties", ()):
            if name == "summary":
                terminalreporter.write_line(text)
