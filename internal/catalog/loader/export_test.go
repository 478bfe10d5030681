package loader

import (
	"context"
	"os"
)

// BuildUnchecked compiles a file with all of its attributes, and does not start it.
func BuildUnchecked(ctx context.Context, l *Loader, file, output string) error {
	dir, err := l.dir()
	if err != nil {
		return err
	}
	b := &build{loader: l}
	if b.scratch, err = os.MkdirTemp(dir, ""); err != nil {
		return err
	}
	return b.run(ctx, goFile, file, output)
}
