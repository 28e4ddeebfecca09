#!/bin/sh
# Installs the agent CLIs that tests/real_clis runs, into .tools/clis. Needs npm, and about 700 MB.
set -eu
cd "$(dirname "$0")/.."

wanted="@anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.4"
folder=.tools/clis

[ "$(cat "$folder/installed" 2>/dev/null)" != "$wanted" ] || exit 0
if ! command -v npm >/dev/null; then
    echo "$0: npm is missing; install Node.js 18 or later" >&2
    exit 1
fi
mkdir -p "$folder"
# shellcheck disable=SC2086
npm install --prefix "$folder" --no-save --no-package-lock --no-audit --no-fund --loglevel error $wanted
echo "$wanted" >"$folder/installed"
