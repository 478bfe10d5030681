package blob

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/minio/minio-go/v7"
)

// Tables holds small documents that never change, and that are read one at a time, whereas every host reads every note.
// A table is filed like a run, so its name starts with a dot. The names of rows are single path elements, in lower case.
type Tables interface {
	// AddRow stores a row, unless the table has one of that name. Of several hosts that add one at once, one succeeds.
	AddRow(ctx context.Context, table, name string, data []byte) (added bool, err error)
	// Row returns nil if there is no such row.
	Row(ctx context.Context, table, name string) ([]byte, error)
	// Rows returns all of a table's rows, by name.
	Rows(ctx context.Context, table string) (map[string][]byte, error)
	// RemoveRow removes a row durably, if it is there.
	RemoveRow(ctx context.Context, table, name string) error
}

// AddRow implements Tables. It takes a lock because not every file system that hosts share has hard links.
func (d Dir) AddRow(_ context.Context, table, name string, data []byte) (bool, error) {
	file, err := d.path(table, name)
	if err != nil {
		return false, err
	}
	unlock, err := lockDir(filepath.Dir(file))
	if err != nil {
		return false, fault(err, "store a row")
	}
	defer unlock()
	if _, err = os.Stat(file + noteSuffix); !errors.Is(err, fs.ErrNotExist) {
		return false, fault(err, "store a row")
	}
	err = writeDurably(file+noteSuffix, data)
	return err == nil, fault(err, "store a row")
}

// lockDir makes dir if need be, and waits for its lock.
func lockDir(dir string) (unlock func(), _ error) {
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	f, err := os.OpenFile(filepath.Join(dir, "lock"), os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return func() {
		_ = syscall.Flock(int(f.Fd()), syscall.LOCK_UN) // a child that is being started shares the lock, so closing would not be enough
		_ = f.Close()
	}, nil
}

// Row implements Tables.
func (d Dir) Row(_ context.Context, table, name string) ([]byte, error) {
	file, err := d.path(table, name)
	if err != nil {
		return nil, err
	}
	data, err := os.ReadFile(file + noteSuffix)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return data, fault(err, "read a row")
}

// Rows implements Tables.
func (d Dir) Rows(_ context.Context, table string) (map[string][]byte, error) {
	dir, err := d.path(table)
	if err != nil {
		return nil, err
	}
	files, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fault(err, "list %s", table)
	}
	found := map[string][]byte{}
	for _, file := range files {
		name, ok := strings.CutSuffix(file.Name(), noteSuffix)
		if !ok {
			continue // it is being written
		}
		if data, err := os.ReadFile(filepath.Join(dir, file.Name())); err == nil {
			found[name] = data
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, fault(err, "read %s", table)
		}
	}
	return found, nil
}

// RemoveRow implements Tables.
func (d Dir) RemoveRow(_ context.Context, table, name string) error {
	file, err := d.path(table, name)
	if err != nil {
		return err
	}
	if err = os.Remove(file + noteSuffix); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err == nil {
		err = syncDir(filepath.Dir(file))
	}
	return fault(err, "remove a row")
}

// AddRow implements Tables.
func (m Mounted) AddRow(ctx context.Context, table, name string, data []byte) (bool, error) {
	if err := m.check(); err != nil {
		return false, err
	}
	return m.Dir.AddRow(ctx, table, name, data)
}

// Row implements Tables.
func (m Mounted) Row(ctx context.Context, table, name string) ([]byte, error) {
	data, err := m.Dir.Row(ctx, table, name)
	return data, cmp.Or(m.check(), err)
}

// Rows implements Tables.
func (m Mounted) Rows(ctx context.Context, table string) (map[string][]byte, error) {
	found, err := m.Dir.Rows(ctx, table)
	return found, cmp.Or(m.check(), err)
}

// RemoveRow implements Tables.
func (m Mounted) RemoveRow(ctx context.Context, table, name string) error {
	return m.change(func() error { return m.Dir.RemoveRow(ctx, table, name) })
}

// AddRow implements Tables.
func (s *S3) AddRow(ctx context.Context, table, name string, data []byte) (bool, error) {
	key, err := s.key(table, name)
	if err != nil {
		return false, err
	}
	added, err := s.create(ctx, key, rand.Text(), data)
	return added, fault(err, "store %s", s.url(key))
}

// Row implements Tables.
func (s *S3) Row(ctx context.Context, table, name string) ([]byte, error) {
	key, err := s.key(table, name)
	if err != nil {
		return nil, err
	}
	data, err := s.get(ctx, key)
	if notFound(err) {
		return nil, nil
	}
	return data, fault(err, "read %s", s.url(key))
}

// Rows implements Tables.
func (s *S3) Rows(ctx context.Context, table string) (map[string][]byte, error) {
	dir, err := s.key(table)
	if err != nil {
		return nil, err
	}
	keys, err := s.listKeys(ctx, dir)
	if err != nil {
		return nil, err
	}
	return s.getByName(ctx, dir, keys)
}

// RemoveRow implements Tables.
func (s *S3) RemoveRow(ctx context.Context, table, name string) error {
	key, err := s.key(table, name)
	if err != nil {
		return err
	}
	return fault(s.client.RemoveObject(ctx, s.bucket, key, minio.RemoveObjectOptions{}), "remove %s", s.url(key))
}
