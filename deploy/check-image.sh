#!/usr/bin/env bash
# Builds the image with buildah, and indexes a folder with it as its own user. Run it as root.
# Without BASE it makes a Debian base with debootstrap and this Python, so that it needs no registry.
set -euo pipefail
cd "$(dirname "$0")/.."
export BUILDAH_ISOLATION=chroot
work=$(mktemp -d)
container=
trap '[ -z "$container" ] || buildah rm "$container" >/dev/null; rm -rf "$work"' EXIT

if [ -z "${BASE:-}" ]; then
    BASE=btc-dask-base
    if ! buildah inspect --type image $BASE >/dev/null 2>&1; then
        container=$(buildah from scratch)
        debootstrap --variant=minbase --include=ca-certificates bookworm \
            "$(buildah mount "$container")" ${DEBIAN_MIRROR:-} >"$work/debootstrap.log"
        buildah copy --quiet "$container" "$(.venv/bin/python -c 'import sys; print(sys.base_prefix)')" /usr/local
        buildah commit --quiet --rm "$container" $BASE
        container=
    fi
fi
certificates=/etc/ssl/certs/ca-certificates.crt # The host's, in case pip goes through a proxy.
printf '[global]\ncert = %s\n' $certificates >"$work/pip.conf"
buildah build --quiet --file deploy/Dockerfile --build-arg "BASE=$BASE" --tag btc-dask \
    --volume $certificates:$certificates:ro --volume "$work/pip.conf:/etc/pip.conf:ro" .

PYTHONPATH=examples .venv/bin/python -c "import drawings, pathlib; drawings.draw_shop(pathlib.Path('$work/photos'), 2)"
mkdir "$work/out" "$work/tmp"
chmod -R a+rX "$work"
chmod 1777 "$work/out" "$work/tmp"
container=$(buildah from btc-dask)
run() {
    buildah run --volume "$work/photos:/photos:ro" --volume "$work/out:/out" --volume "$work/tmp:/tmp" "$container" -- "$@"
}
[ "$(run id -u)" = 65532 ]
[ -z "$(run find / -xdev -type d -writable -not -path /tmp -not -path /out -not -path /var/tmp -not -path /run/lock 2>/dev/null)" ]
run btc-dask index /photos /out/index --workers 2 --json
# As on a CPU with none of the builder's extensions, and with nowhere to keep the kernels.
run env NUMBA_CPU_NAME=generic NUMBA_CACHE_DIR=/proc/none \
    btc-dask search /out/index /photos/hats/red-1.jpg --top 1 --json | grep '"id": "hats/red-1.jpg", "distance": 0.0,'
buildah images btc-dask
