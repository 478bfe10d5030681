#!/bin/sh
# Installs the pinned agents into .tools/agents, and a Node that can run them.
# Usage: test/e2e/install.sh [claude] [opencode] [gemini] [codex]
set -eu
root=$(cd "$(dirname "$0")/../.." && pwd)
tools=$root/.tools
[ $# -gt 0 ] || set -- claude opencode

PATH=$tools/node/bin:$PATH
if ! node -e 'process.exit(parseInt(process.versions.node) >= 22 ? 0 : 1)' 2>/dev/null; then
	if ! command -v micromamba >/dev/null; then
		echo "The agents need Node 22 or later: put it on PATH, or install micromamba to have it fetched." >&2
		exit 1
	fi
	micromamba create -q -y -p "$tools/node" -c conda-forge 'nodejs>=22'
fi

for agent; do
	# The profiles hold the pins, so the suite tests what users are told to install.
	package=$(sed -n "s/^[[:space:]]*${agent}Package *= \"\(.*\)\"$/\1/p" "$root/internal/session/profile/packages.go")
	if [ -z "$package" ]; then
		echo "No agent is called $agent: choose from claude, opencode, gemini and codex." >&2
		exit 2
	fi
	dir=$tools/agents/$agent
	[ "$(cat "$dir/installed" 2>/dev/null)" != "$package" ] || continue
	mkdir -p "$dir"
	npm install --prefix "$dir" --ignore-scripts --no-audit --no-fund --loglevel=error "$package"
	echo "$package" >"$dir/installed"
done
