package catalog

import (
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAChangeIsActedOnOnceItHasSettled(t *testing.T) {
	dir := t.TempDir()
	write := func(name, text string) {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	write("a.go", "1")
	w := &watched{built: time.Now().Add(time.Hour)}
	acts := func() (acted bool) {
		var group sync.WaitGroup
		w.check(&group, []string{dir}, func() { acted = true })
		group.Wait()
		return acted
	}
	require.False(t, acts())
	require.False(t, acts(), "the files are older than the build")

	for _, name := range []string{"a_test.go", "notes.txt", "_old.go", ".a.go"} {
		write(name, "1")
	}
	require.False(t, acts())
	require.False(t, acts(), "Go builds none of these")

	write("a.go", "22")
	require.False(t, acts())
	write("a.go", "333")
	require.False(t, acts(), "the editor is still saving")
	require.True(t, acts())
	require.False(t, acts())

	require.NoError(t, os.Remove(filepath.Join(dir, "a.go")))
	require.False(t, acts())
	require.True(t, acts())
}
