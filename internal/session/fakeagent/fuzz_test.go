package fakeagent

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzScript(f *testing.F) {
	for _, seed := range []string{
		"\ufefflacks = ['fork']\r\n[[reply]]\r\nmatch = '(a)'\r\nsay = 'b'", "[[reply]]\nsteps = [{ tokens = [1, 2] }, { sleep = '1s' }, { submit = { a = [1] } }]",
		"reply = [{}]", "[[reply]]\nmatch = '('", "[[reply]]\nsteps = [{ say = 'a', think = 'b' }]", "[reply]",
	} {
		f.Add([]byte(seed))
	}
	path := filepath.Join(f.TempDir(), "agent.toml")
	f.Fuzz(func(t *testing.T, text []byte) {
		require.NoError(t, os.WriteFile(path, text, 0o600))
		s, err := load(path)
		if err != nil {
			require.ErrorContains(t, err, path)
			return
		}
		for _, r := range s.Replies {
			require.NotNil(t, r.match)
			require.NotNil(t, r.opening)
		}
	})
}
