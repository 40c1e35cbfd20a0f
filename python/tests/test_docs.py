"""The manual's code runs, its links lead somewhere, and the Python examples train.

A page's `python` blocks are one program, each `c` block is one, and so is each line of a `console`
block that starts with `$ `. They run in that order in one folder. `sh` blocks are not run.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import voxdnn

ROOT = Path(__file__).parents[2]
BUILD = Path(voxdnn.__file__).with_name("bin").joinpath("voxdnn").resolve().parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@pytest.fixture
def run(tmp_path):
    """Runs a command in a scratch folder with a cache of its own, and returns what it prints."""
    (tmp_path / "bench").symlink_to(ROOT / "bench")
    environment = os.environ | {
        "PATH": f"{BUILD}:{os.environ['PATH']}",
        "PYTHONPATH": str(Path(voxdnn.__file__).absolute().parents[1]),
        "VOXDNN_CACHE_DIR": str(tmp_path / "cache"),
    }

    def run(*words, input=""):
        settings = {"cwd": tmp_path, "env": environment, "text": True, "stdout": subprocess.PIPE}
        return subprocess.run(words, input=input, check=True, **settings).stdout

    return run


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@each_page
def test_code(page, run):
    run(sys.executable, "-", input="\n".join(blocks(page, "python")))
    flags = ["-Wall", "-Werror", f"-I{ROOT}/dnn/include", f"-L{BUILD}", f"-Wl,-rpath,{BUILD}"]
    for program in blocks(page, "c"):
        run("cc", "-xc", "-", "-lvoxdnn", *flags, input=program)
        run("./a.out")
    for command in re.findall(r"^\$ (.*)", "".join(blocks(page, "console")), re.MULTILINE):
        run("bash", "-c", command)


@each_page
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]


def test_the_unet_example_trains_alike_both_ways(run):
    output = run(sys.executable, ROOT / "examples/train_unet.py", "3")
    theirs, ours = map(float, re.findall(r"loss (\S+)", output))
    assert ours == pytest.approx(theirs, rel=0.02)


def test_the_multiplier_example_learns(run, tmp_path):
    output = run(sys.executable, ROOT / "examples/train_approximate.py", "--steps", "100")
    losses = re.findall(r"loss from (\S+) to (\S+)", output)
    assert [float(last) < 0.6 * float(first) for first, last in losses] == [True, True]
    assert (tmp_path / "losses.png").read_bytes().startswith(b"\x89PNG")
