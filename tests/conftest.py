import os
import sys
from pathlib import Path

import pytest

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
sys.path += [str(Path(__file__).parents[1] / folder) for folder in ("docs/example", "benchmarks")]
pytest.register_assert_rewrite("support")


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def net():
    """The docs' classifier."""
    from make_model import make_model

    return make_model()


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, and gives its exit code, stdout and stderr."""
    from patchlang.cli import execute

    def run(*arguments):
        code = execute([str(argument) for argument in arguments])
        return code, *capsys.readouterr()

    return run
