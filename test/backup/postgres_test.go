//go:build e2e

package backup

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis"
	"github.com/trellis-flow/trellis/internal/testkit/temporaltest"
)

func TestPostgreSQLIsCopiedInUseAndRestoredElsewhere(t *testing.T) {
	t.Parallel()
	s, stack := newScene(t), temporaltest.StartStack(t)
	serve := func(dir string) host {
		return s.serve(trellis.Config{Data: filepath.Join(dir, "data"), Temporal: stack.Address(), Namespace: stack.Namespace()},
			fmt.Sprintf("blobs = %q", filepath.Join(dir, "blobs")))
	}
	here, safe, there := t.TempDir(), t.TempDir(), t.TempDir()

	h := serve(here)
	s.begin(h)
	sh(t, safe, manual(t, "pg_basebackup"), append(stack.DatabaseEnviron(), "BLOBS="+filepath.Join(here, "blobs"))...)

	require.NoError(t, h.Close())
	require.NoError(t, os.RemoveAll(here))

	stack.Restore(t, manual(t, "tar -xzf postgres.tar.gz"), filepath.Join(safe, "postgres.tar.gz"))
	sh(t, safe, manual(t, "tar -xzf blobs.tar.gz"), "BLOBS="+filepath.Join(there, "blobs"))
	s.finish(serve(there))
}
