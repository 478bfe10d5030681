package settings

import (
	"go/token"
	"os"
	"path/filepath"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

// An edit changes its row and nothing else, or it is refused and changes nothing.
func FuzzRows(f *testing.F) {
	for _, seed := range []string{
		"", "max_agents = 2 # few", "[workflows.a] # mine\r\ntarget = 'x.go'\r\npool = 'p'\r\n\r\n[pools.p]\r\ncapacity = 1",
		"workflows.a.target = '''\nx.go'''\nworkflows.b = { target = 'y.go' }\n", "[workflows]\na = { target = 'x' }\nb.target = 'y'",
		"workflows = { a = { target = 'x' }, b = { target = 'y' } }", "max_payload = '1 MiB'\nheartbeat = '2s'\n[agents.m]\ncommand = ['m']\nenv = { A = 'b' }",
	} {
		f.Add(seed, "a", "new \"one\".go:W", "")
		f.Add(seed, "名", "b.go", "p")
		f.Add(seed, "a", "", "")
	}
	path := filepath.Join(f.TempDir(), FileName)
	read := func() (*Settings, error) {
		s := defaults()
		text, err := readText(path)
		if err != nil {
			return nil, err
		}
		return s, s.applyFile(path, text)
	}
	f.Fuzz(func(t *testing.T, text, name, target, pool string) {
		if !token.IsIdentifier(name) || !utf8.ValidString(target+" "+pool) {
			return
		}
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		want, invalid := read()
		var err error
		if target == "" {
			delete(want.Workflows, name)
			err = DeleteWorkflow(path, name)
		} else {
			want.Workflows[name] = Workflow{Target: target, Pool: pool}
			err = SaveWorkflow(path, name, want.Workflows[name])
		}
		after, _ := os.ReadFile(path)
		if err != nil || invalid != nil {
			require.Error(t, err)
			require.Equal(t, text, string(after))
			return
		}
		got, err := read()
		require.NoError(t, err)
		require.Equal(t, want, got, "%s", after)
	})
}
