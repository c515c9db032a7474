"""Prints pip's settings as `pip config list` does, after those that pip has built in."""

import importlib
import sys
import sysconfig
from pathlib import Path


def main() -> None:
    # A Python without pip still has the wheel from which it gives one to each virtual environment.
    standard_library = Path(sysconfig.get_path("stdlib"))
    for folder in [standard_library / "ensurepip/_bundled", Path("/usr/share/python-wheels")]:
        sys.path.extend(str(wheel) for wheel in folder.glob("pip-*.whl"))
    index = importlib.import_module("pip._internal.models.index").PyPI
    print(f"default.hosts='{index.simple_url} https://{index.file_storage_domain}'")
    importlib.import_module("pip._internal.cli.main").main(["config", "list"])


main()
