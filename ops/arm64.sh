#!/bin/sh
# Compiles the kernels for ARM64 and checks the golden digests there, under emulation.
#
#   ops/arm64.sh [--numerics N] [llama] [qwen2] [qwen3] [smollm3] [granite]
#
# Needs Debian or Ubuntu, the package qemu-user, and the project's environment (or $PYTHON).
# It needs no root: the ARM64 Python and its wheels are unpacked into the user's cache folder.
set -eu
cd "$(dirname "$0")/.."

python=${PYTHON:-.venv/bin/python}
qemu=$(command -v qemu-aarch64 || command -v qemu-aarch64-static) || {
    echo "qemu-aarch64 is missing. Install it with: apt-get install qemu-user" >&2
    exit 1
}
wheels=$("$python" -m pip freeze | grep -E '^(numba|llvmlite|numpy|filelock|platformdirs)==' | xargs)
root=${XDG_CACHE_HOME:-$HOME/.cache}/onrecord/arm64-$(echo "$wheels" | cat - ops/arm64.sh | cksum | cut -d' ' -f1)

arm_apt() {
    apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 \
        -o Dir::State="$root/apt" -o Dir::State::status="$root/apt/status" \
        -o Dir::Cache="$root/apt" -o Debug::NoLocking=1 -o APT::Sandbox::User="$(id -un)" "$@"
}

if [ ! -e "$root/python" ]; then
    mkdir -p "$root/apt/lists/partial" "$root/apt/archives/partial"
    : > "$root/apt/status"
    arm_apt update
    arm_apt install --yes --download-only --no-install-recommends python3 libstdc++6
    for package in "$root"/apt/archives/*.deb; do dpkg -x "$package" "$root"; done
    [ -e "$root/lib" ] || ln -s usr/lib "$root/lib"

    version=$(readlink "$root/usr/bin/python3" | sed 's/python//')
    # shellcheck disable=SC2086
    "$python" -m pip install --quiet --upgrade --target "$root/wheels" --only-binary :all: \
        --python-version "$version" --platform manylinux_2_28_aarch64 \
        --platform manylinux2014_aarch64 $wheels

    # With -0, Python takes this wrapper for itself, and so can start its compiler process.
    cat > "$root/python" <<WRAPPER
#!/bin/sh
exec "$qemu" -cpu neoverse-n1 -L "$root" -0 "$root/python" "$root/usr/bin/python$version" "\$@"
WRAPPER
    chmod +x "$root/python"
fi

export PYTHONHOME="$root/usr" PYTHONPATH="$root/wheels"
NUMBA_CPU_NAME=neoverse-n1 NUMBA_CPU_FEATURES=+neon,+dotprod \
    "$root/python" -m tests.inference.golden "$@"
# Without the dot product, numerics 2 takes its generic kernels.
NUMBA_CPU_NAME=cortex-a72 NUMBA_CPU_FEATURES=+neon \
    "$root/python" -m tests.inference.golden --numerics 2 llama
