"""A pytest plugin that makes `sample_site` a place where packages are installed, for the tests and their commands."""

import os
import sys
from pathlib import Path

SITE = str(Path(__file__).with_name("sample_site"))

sys.path.append(SITE)
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), SITE]))
