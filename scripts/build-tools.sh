# shellcheck shell=bash
# Sourced by the scripts that build Reeve. It changes to the root of the checkout, and makes sure
# that the build has what it needs: a C compiler.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
tools=${CARGO_TARGET_DIR:-target}/tools
[[ $tools == /* ]] || tools=$PWD/$tools

if ! command -v cc >/dev/null; then
    echo "Rust needs a C compiler to link with. On Debian or Ubuntu: sudo apt-get install build-essential" >&2
    exit 1
fi

# The `docker` backend is tested on Podman too.
fetch_podman() {
    [[ -x $tools/podman/bin/podman ]] ||
        micromamba create --yes --quiet --prefix "$tools/podman" --channel conda-forge podman=5.8 ||
        echo "Two tests need Podman: put it on the PATH, or install micromamba so that it can be fetched." >&2
}

# One example puts Traefik in front of a group, and Debian has no package of it.
fetch_traefik() {
    command -v traefik >/dev/null || [[ -x $tools/traefik/bin/traefik ]] ||
        micromamba create --yes --quiet --prefix "$tools/traefik" --channel conda-forge traefik=3.7 ||
        echo "One example needs Traefik: put it on the PATH, or install micromamba so that it can be fetched." >&2
}

# Debian 12's Go is too old to build for WASI.
fetch_go() {
    [[ -x $tools/go/bin/go ]] ||
        micromamba create --yes --quiet --prefix "$tools/go" --channel conda-forge go-nocgo=1.26 ||
        echo "The tests of Go policies need Go 1.21 or later: put it on the PATH, or install micromamba." >&2
}

# The examples of plain policies are built with these.
fetch_compilers() {
    "$tools/venv/bin/pip" install --quiet --disable-pip-version-check ziglang==0.15.2 ||
        echo "One example needs Zig, which is fetched with Python: sudo apt-get install python3-venv" >&2
    scripts/lint-sdks assemblyscript || echo "One example needs npm: sudo apt-get install npm" >&2
}

# OPA is the baseline of one benchmark, and Debian has no package of it.
fetch_opa() {
    command -v opa >/dev/null || [[ -x $tools/opa/bin/opa ]] ||
        micromamba create --yes --quiet --prefix "$tools/opa" --channel conda-forge opa=1.17 ||
        echo "One benchmark needs opa: put it on the PATH, or install micromamba so that it can be fetched." >&2
}
