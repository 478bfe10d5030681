package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/trellis-flow/trellis/internal/sandbox/gitcopy"
)

// watched is a path whose rule a mount alone cannot keep. A mount needs a file to cover, and goes when that is replaced from outside.
type watched struct {
	path string
	// was is nil for a path that had nothing to cover: it was absent, or a symbolic link to link.
	was       fs.FileInfo
	link      string
	protected bool
}

// check puts back a protected path that was absent or a link, and says so. It fails if the path has lost its cover.
func (w watched) check() (note string, err error) {
	now, absent := os.Lstat(w.path)
	switch link, _ := os.Readlink(w.path); {
	case w.was != nil && absent == nil && os.SameFile(w.was, now):
		return "", nil
	case absent != nil && !w.protected, w.was == nil && w.link == "" && absent != nil, w.link != "" && link == w.link:
		return "", nil
	case w.was != nil || !w.protected:
		return "", fmt.Errorf("%s has been made or replaced, so the agent goes on in a new sandbox that covers it", w.path)
	}
	note = w.path + " may not be changed while a sandboxed agent works there, so it has been put back as it was"
	if absent == nil {
		var aside string
		aside, err = gitcopy.SetAside(w.path)
		note += "; what was there is now " + aside
	}
	if w.link != "" {
		err = errors.Join(err, os.Symlink(w.link, w.path))
	}
	return note, err
}
