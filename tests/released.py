"""The code of the last release, which wrote the stores that people already have. It comes from git's history."""

import io
import os
import subprocess
import sys
import tarfile
from dataclasses import dataclass
from pathlib import Path

import pytest

COMMIT = "734fc7c"


@dataclass(frozen=True)
class Released:
    """Runs that code in a process of its own, with a cache of its own."""

    folder: Path

    @classmethod
    def unpack(cls, folder):
        """Skips the test where the history is absent, as in a source archive or a shallow clone."""
        try:
            command = ["git", "archive", COMMIT, "actstore"]
            archive = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, check=True).stdout
        except (OSError, subprocess.CalledProcessError):
            pytest.skip(f"the released code comes from commit {COMMIT}, which this copy's git history lacks")
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
        return cls(folder)

    def python(self, snippet, *arguments, check=True):
        """Run Python source, which finds `arguments` in sys.argv and may import tests/support.py."""
        return self._run(["-c", snippet, *arguments], check)

    def cli(self, *arguments, check=True):
        return self._run(["-m", "actstore", *arguments], check)

    def _run(self, arguments, check):
        path = os.pathsep.join([str(self.folder), str(Path(__file__).parent)])
        environment = os.environ | {"PYTHONPATH": path, "ACTSTORE_CACHE": str(self.folder / "cache")}
        command = [sys.executable, "-P", *map(str, arguments)]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
        assert not (check and done.returncode), done.stderr
        return done
