package steps

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/testkit/faketest"
)

func TestACopyHasNoLinkToTheOriginalsRepository(t *testing.T) {
	t.Parallel()
	repo := faketest.Repository(t, map[string]string{"f": ""})
	faketest.Git(t, repo, "-c", "protocol.file.allow=always", "submodule", "add", faketest.Repository(t, nil), "lib")
	faketest.Git(t, repo, "worktree", "add", "inside")
	dir, err := temporaryCopy(repo)
	require.NoError(t, err)
	defer os.RemoveAll(dir)
	require.FileExists(t, filepath.Join(dir, "inside", "f"))
	require.NoFileExists(t, filepath.Join(dir, "inside", ".git"))
	require.FileExists(t, filepath.Join(dir, "lib", ".git"), "it leads into the copy")
}
