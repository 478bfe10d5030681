package blob

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// IdentityDir is filed like a run, and holds the blob that ties a store to a namespace.
const IdentityDir = ".store"

var errGone = errors.New("its directory is gone, or is not mounted")

// Mounted is a Dir that has been tied to a namespace. It fails while the directory lacks
// that tie, as an empty mount point does, where a Dir would find no lines and start a second store.
type Mounted struct{ Dir }

func (m Mounted) check() error {
	_, err := os.Stat(filepath.Join(string(m.Dir), IdentityDir))
	if errors.Is(err, fs.ErrNotExist) {
		err = errGone
	}
	return fault(err, "open %s", m.Dir)
}

// change checks afterwards too, since the directory may go meanwhile. So it is only for what can be repeated.
func (m Mounted) change(do func() error) error {
	if err := m.check(); err != nil {
		return err
	}
	err := do()
	return cmp.Or(m.check(), err)
}

// Put implements Store.
func (m Mounted) Put(ctx context.Context, run string, data []byte) (hash string, err error) {
	err = m.change(func() (err error) {
		hash, err = m.Dir.Put(ctx, run, data)
		return err
	})
	return hash, err
}

// Get implements Store.
func (m Mounted) Get(ctx context.Context, run, hash string, offset, size int64) ([]byte, error) {
	data, err := m.Dir.Get(ctx, run, hash, offset, size)
	if err != nil {
		err = cmp.Or(m.check(), err)
	}
	return data, err
}

// Append implements Store.
func (m Mounted) Append(ctx context.Context, run, stream string, lines ...[]byte) error {
	if err := m.check(); err != nil {
		return err
	}
	return m.Dir.Append(ctx, run, stream, lines...)
}

// Read implements Store.
func (m Mounted) Read(ctx context.Context, run, stream, cursor string, limit int) ([]Line, error) {
	lines, err := m.Dir.Read(ctx, run, stream, cursor, limit)
	if len(lines) == 0 {
		err = cmp.Or(m.check(), err)
	}
	return lines, err
}

// Delete implements Store.
func (m Mounted) Delete(ctx context.Context, run string) error {
	return m.change(func() error { return m.Dir.Delete(ctx, run) })
}

// SetNote implements Store.
func (m Mounted) SetNote(ctx context.Context, name string, data []byte) error {
	return m.change(func() error { return m.Dir.SetNote(ctx, name, data) })
}

// Notes implements Store.
func (m Mounted) Notes(ctx context.Context) (map[string][]byte, error) {
	found, err := m.Dir.Notes(ctx)
	return found, cmp.Or(m.check(), err)
}
