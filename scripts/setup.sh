#!/bin/sh
# Installs what is missing, and says so: redis-server, and the Python environment in .venv.
# With the argument "dev", the test and lint tools too.
set -eu
cd "$(dirname "$0")/.."

have() { command -v "$1" >/dev/null 2>&1; }
as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }
apt_install() { as_root apt-get update -qq && as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$@"; }

if ! have redis-server && ! have valkey-server; then
    echo "Installing redis-server with the system's package manager."
    if have apt-get; then apt_install redis-server
    elif have brew; then brew install redis
    elif have dnf; then as_root dnf install -y valkey
    elif have pacman; then as_root pacman -S --noconfirm valkey
    elif have apk; then as_root apk add redis
    else
        echo "No package manager that this script knows was found. Install Redis 6.2 or newer, then try again." >&2
        exit 1
    fi
fi

wanted="$(cat pyproject.toml constraints.txt | cksum) $PWD"
stamp=".venv/installed${1:+-$1}"
[ "$(cat "$stamp" 2>/dev/null)" = "$wanted" ] && exit 0

PATH="$PATH:$PWD/.tools/bin"
if ! have uv; then
    echo "Installing uv into .tools."
    if ! python3 -c 'import ensurepip' 2>/dev/null && have apt-get; then
        echo "Installing python3-venv with the system's package manager."
        apt_install python3-venv
    fi
    python3 -m venv .tools
    .tools/bin/pip install --quiet --disable-pip-version-check uv
fi

echo "Installing Headway and its Python dependencies into .venv."
[ -x .venv/bin/python ] || uv venv --quiet --python '>=3.11' .venv
uv pip install --quiet --python .venv/bin/python --compile-bytecode --constraints constraints.txt \
    --editable . ${1:+--group "$1"}
echo "$wanted" > "$stamp"
