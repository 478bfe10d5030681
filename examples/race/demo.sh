#!/bin/sh
# Has three scripted agents race in a scratch repository, so no model is called. Run `make build` first.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
root=$(cd "$here/../.." && pwd)
trellis=$root/bin/trellis
scratch=$(mktemp -d)
work=$scratch/repository

git init -q -b main "$work"
echo unknown >"$work/answer.txt"
git -C "$work" add .
git -C "$work" -c user.name=Demo -c user.email=demo@example.com -c commit.gpgsign=false commit -qm "Begin"

cp "$here/agent.toml" "$scratch/agent.toml"
cat >"$scratch/trellis.toml" <<TOML
default_agent = "scripted"

[agents.scripted]
command = ['''$trellis''', "fake-agent", '''$scratch/agent.toml''']
TOML
export TRELLIS_CONFIG="$scratch/trellis.toml"

"$trellis" run "$here:Workflow" '{"goal": "Find the answer.", "check": "grep -x 42 answer.txt"}' --data "$scratch/data" -w "$work"
echo "answer.txt on main: $(git -C "$work" show main:answer.txt)"
echo "The repository and the run are in $scratch." >&2
