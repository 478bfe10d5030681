#!/bin/sh
# Audits a Go repository: the one given, or the working directory. `make demo` calls this.
# AGENT names a real agent for the summary; without it the scripted agent stands in.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
root=$(cd "$here/../.." && pwd)
trellis=$root/bin/trellis
data=$root/.trellis/demo
repository=${1:-.}

mkdir -p "$data"
cp "$here/agent.toml" "$data/agent.toml"
cat >"$data/trellis.toml" <<TOML
[agents.scripted]
command = ['''$trellis''', "fake-agent", '''$data/agent.toml''']
TOML
if [ -z "${AGENT:-}" ]; then
	echo "The summary comes from the scripted agent, and no model is called. For a real one: make demo AGENT=claude" >&2
fi

export TRELLIS_CONFIG="$data/trellis.toml"
set -- run "$here:Workflow" --data "$data" --agent "${AGENT:-scripted}" -w "$repository"
if [ -t 0 ]; then
	exec "$trellis" "$@"
fi
echo "There is no terminal, so the demo answers its own question with yes." >&2
echo yes | "$trellis" "$@"
