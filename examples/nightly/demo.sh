#!/bin/sh
# Updates 30 scratch repositories with the scripted agent, so no model is called. One fails; the demo
# mends it, and has that one done again. Run `make build` first.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
root=$(cd "$here/../.." && pwd)
trellis=$root/bin/trellis
scratch=$(mktemp -d)
work=$scratch/repositories

commit() {
	git -C "$1" add .
	git -C "$1" -c user.name=Demo -c user.email=demo@example.com -c commit.gpgsign=false commit -qm "$2"
}
for n in $(seq -w 1 30); do
	git init -q -b main "$work/repo$n"
	echo "left-pad 1.0" >"$work/repo$n/dependencies.txt"
	commit "$work/repo$n" "Begin"
done
git -C "$work/repo17" mv dependencies.txt mislaid.txt
commit "$work/repo17" "Break the check"

cp "$here/agent.toml" "$scratch/agent.toml"
cat >"$scratch/trellis.toml" <<TOML
default_agent = "scripted"

[agents.scripted]
command = ['''$trellis''', "fake-agent", '''$scratch/agent.toml''']
TOML
export TRELLIS_CONFIG="$scratch/trellis.toml"

"$trellis" run "$here:Workflow" '{"goal": "Update the dependencies.", "check": "grep left-pad dependencies.txt"}' \
	--data "$scratch/data" -w "$work" --id tonight
head -n 5 "$work/nightly-report.md"

echo "Mending repo17, and doing that one again." >&2
git -C "$work/repo17" mv mislaid.txt dependencies.txt
commit "$work/repo17" "Mend the check"
"$trellis" retry tonight --tolerated --attach --data "$scratch/data"
head -n 5 "$work/nightly-report.md"
echo "The repositories, the report and the runs are in $scratch." >&2
