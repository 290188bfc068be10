"""Prints each dependency in pyproject.toml, pinned to the lowest version that it allows."""

import sys
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
for requirement in (*project["dependencies"], *project["optional-dependencies"]["plots"]):
    pinned = requirement.replace(">=", "==")
    if "==" not in pinned:
        sys.exit(f"{requirement} declares no lowest version")
    print(pinned)
