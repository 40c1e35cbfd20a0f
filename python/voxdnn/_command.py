"""Starts the packaged `voxdnn` command, with NVIDIA's wheels on its library path."""

import os
import sys
from pathlib import Path

from ._devices import library_folders


def main() -> None:
    folders = filter(None, [os.environ.get("VOXDNN_LIBRARY_PATH"), *library_folders()])
    environment = os.environ | {"VOXDNN_LIBRARY_PATH": ":".join(folders)}
    os.execve(Path(__file__).parent / "bin" / "voxdnn", ["voxdnn", *sys.argv[1:]], environment)
