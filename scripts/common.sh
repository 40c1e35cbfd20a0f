# shellcheck shell=bash
# What the scripts share. Sourcing it moves to the repository's root.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Installs those of the named Debian packages that are missing.
install_packages() {
    if ! command -v dpkg-query >/dev/null; then
        echo "This is not Debian or Ubuntu, so install the equivalents of these yourself: $*" >&2
        return
    fi
    local package missing=() as_root=()
    for package in "$@"; do
        [[ $(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    ((EUID == 0)) || as_root=(sudo)
    echo "Installing ${missing[*]}"
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends \
        "${missing[@]}" >/dev/null
}

# usage: configure FOLDER [CMAKE OPTION...]
configure() {
    install_packages build-essential cmake ninja-build pkg-config check libjansson-dev libxxhash-dev
    local generator=(-G Ninja)
    [[ ! -f $1/CMakeCache.txt ]] || generator=()
    cmake -S . -B "$1" "${generator[@]}" --log-level=WARNING "${@:2}" >/dev/null
}

build_command() {
    configure build
    cmake --build build --target voxdnn_command
}

# Where NVRTC is missing, fetches NVIDIA's wheel of it into build/nvidia.
use_nvrtc() {
    export VOXDNN_LIBRARY_PATH=${VOXDNN_LIBRARY_PATH:+$VOXDNN_LIBRARY_PATH:}$PWD/build/nvidia/nvidia/cuda_nvrtc/lib
    if [[ $(build/voxdnn info --device sm_90) == *"nvrtc: missing"* ]]; then
        install_packages python3-pip
        python3 -m pip install --quiet --target build/nvidia nvidia-cuda-nvrtc-cu12
    fi
}

# Makes .venv, with PyTorch and the tools, puts it on the PATH, and adds the package to the build.
use_python() {
    install_packages python3-venv python3-dev
    [[ -d .venv ]] || python3 -m venv .venv
    PATH=$PWD/.venv/bin:$PATH
    pip install --quiet --disable-pip-version-check --requirement scripts/requirements.txt
    configure build -DVOXDNN_PYTHON=ON -DPython_EXECUTABLE="$PWD/.venv/bin/python"
    export PYTHONPATH=$PWD/build/python
}
