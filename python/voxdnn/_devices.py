"""One handle for each device, opened on first use."""

import functools
import importlib.util
import os
from pathlib import Path

from . import _binding


def library_folders() -> list[str]:
    """Where NVIDIA's wheels put NVRTC, cuBLASLt and cuDNN."""
    spec = importlib.util.find_spec("nvidia")
    roots = (spec.submodule_search_locations or []) if spec else []
    wheels = ("cu13", "cuda_nvrtc", "cublas", "cudnn")
    folders = (Path(root, wheel, "lib") for root in roots for wheel in wheels)
    return [str(folder) for folder in folders if folder.is_dir() and ":" not in str(folder)]


@functools.cache
def _announce_libraries() -> None:
    for folder in library_folders():
        _binding.add_library_folder(os.fsencode(folder))


@functools.cache
def handle(device: str | None) -> "_binding.Handle":
    """The library reads the VOXDNN_* variables here, once for each device."""
    _announce_libraries()
    return _binding.open_handle(device)
