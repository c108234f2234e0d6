"""A C# program that starts up as Microsoft's managed package does runs on both libraries."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from drop_in_models import with_library, write_models

SOURCES = Path(__file__).resolve().parents[1] / "onnxruntime/csharp"
QUIET = {
    "DOTNET_CLI_TELEMETRY_OPTOUT": "1",
    "DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE": "1",
    "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1",
    "DOTNET_GENERATE_ASPNET_CERTIFICATE": "0",
    "DOTNET_NOLOGO": "1",
}


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    folder = tmp_path_factory.mktemp("csharp")
    shutil.copytree(SOURCES, folder, dirs_exist_ok=True)
    settings = os.environ | QUIET | {"DOTNET_CLI_HOME": str(folder)}
    command = ["dotnet", "build", "--disable-build-servers", "--output", "out"]
    subprocess.run(command, cwd=folder, env=settings, check=True)
    return folder / "out/Client.dll"


@pytest.mark.parametrize(("engine", "build"), [("onnxruntime", "ORT"), ("tiercel", "Tiercel")])
def test_the_binding_cases_pass(program, engine, build, tmp_path, monkeypatch):
    settings = with_library(engine) | QUIET
    monkeypatch.chdir(tmp_path)
    write_models()
    lines = subprocess.check_output(["dotnet", program], env=settings, text=True).splitlines()
    assert [line.split()[1] for line in lines[:-1]] == ["passed"] * 4
    assert lines[-1].startswith(build)
