package session

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/settings"
	"github.com/trellis-flow/trellis/internal/wire"
)

func TestTheSettingsOpenASandboxAndTheTranscriptNamesThem(t *testing.T) {
	t.Setenv("FORGE_API_KEY", "withheld")
	t.Setenv("REGISTRY_TOKEN", "passed")
	listed, other := serveLeak(t, "tcp", "127.0.0.1:0"), serveLeak(t, "tcp", "127.0.0.1:0")
	s := newSite(t, "[[reply]]\nmatch = '^submit$'\nsteps = [{log = 'noted'}, {submit = 3}]", func(s *site, set *settings.Sandbox) {
		set.Always, set.Hosts, set.Env = true, []string{listed}, []string{"REGISTRY_*"}
		set.Read, set.Write = []string{s.home + "/.netrc"}, append(set.Write, s.home+"/cache/new")
	})
	res := s.call(wire.AgentRequest{Prompt: `curl -sS http://` + listed + `; cat ~/.netrc; echo $REGISTRY_TOKEN$FORGE_API_KEY; echo kept > ~/cache/new/file; echo lost > /tmp/file
		for _ in 1 2; do curl -sS --noproxy '' http://` + other + `; done; touch ~/notes/new; true`})
	require.True(t, strings.HasPrefix(res.Text, "It said: "+leak+leak+"passed\nThe sandbox refused"), res.Text+res.Error)
	require.True(t, has(s.home+"/cache/new/file", "kept"))
	notices := s.shown(wire.ChunkNotice)
	require.Equal(t, 1, strings.Count(notices, `add "`+other+`" to hosts under [sandbox]`), notices)
	require.Contains(t, notices, "add the path to write under [sandbox]")
	require.Regexp(t, "it does not get .*FORGE_API_KEY", notices)

	require.Equal(t, "It said: gone", s.sh("test -e /tmp/file || echo gone").Text)
	require.JSONEq(t, "3", string(s.call(wire.AgentRequest{Prompt: "submit", Schema: []byte(`{"type":"integer"}`)}).Value))
	require.Contains(t, s.logged(), "agent: noted")
}

func TestWithNoSandboxToBeHadNoAgentStarts(t *testing.T) {
	s := newSite(t, "")
	bin := t.TempDir()
	git, err := exec.LookPath("git")
	require.NoError(t, err)
	require.NoError(t, os.Symlink(git, filepath.Join(bin, "git")))
	t.Setenv("PATH", bin)
	for _, c := range [][2]string{
		{"", "apt install bubblewrap"},
		{"bwrap: Unknown option --disable-userns", "install bubblewrap 0.8 or later"},
		{"bwrap: setting up uid map: Permission denied", "needs user namespaces"},
	} {
		if c[0] != "" {
			put(t, filepath.Join(bin, "bwrap"), "#!/bin/sh\necho '"+c[0]+"' >&2; exit 1\n")
		}
		res := s.call(wire.AgentRequest{Sandbox: true})
		require.Equal(t, wire.StopSetup, res.StopReason)
		require.Contains(t, res.Error, c[0])
		require.Contains(t, res.Error, c[1])
	}
	require.Empty(t, s.agent.Seen())
}
