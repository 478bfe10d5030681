package blob

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strconv"

	"github.com/google/renameio/v2"
)

// readBudget is the number of bytes past which Read stops early.
const readBudget = 4 << 20

// Dir is a Store in a directory, with a subdirectory for each run.
type Dir string

func (d Dir) path(elems ...string) (string, error) {
	for _, e := range elems {
		if !filepath.IsLocal(e) || e == "." || filepath.Base(e) != e {
			return "", fmt.Errorf("%q cannot name anything in the blob store", e)
		}
	}
	return filepath.Join(append([]string{string(d)}, elems...)...), nil
}

// Put implements Store.
func (d Dir) Put(_ context.Context, run string, data []byte) (string, error) {
	sum := sha256.Sum256(data)
	hash := hex.EncodeToString(sum[:])
	path, err := d.path(run, hash)
	if err != nil {
		return "", err
	}
	if info, err := os.Stat(path); err == nil && info.Size() == int64(len(data)) {
		return hash, nil
	}
	if err := writeDurably(path, data); err != nil {
		return "", fmt.Errorf("storing %d bytes for run %s: %w", len(data), run, err)
	}
	return hash, nil
}

// writeDurably syncs the directory too: a history may name the blob as soon as this returns.
func writeDurably(path string, data []byte) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if err := renameio.WriteFile(path, data, 0o600, renameio.WithTempDir(dir)); err != nil {
		return err
	}
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// Get implements Store.
func (d Dir) Get(_ context.Context, run, hash string, offset, size int64) ([]byte, error) {
	path, err := d.path(run, hash)
	if err != nil {
		return nil, err
	}
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w: %s; restore it from a backup, or give every host the same blob store", ErrMissing, path)
	}
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	if offset < 0 || size < 0 || size > info.Size()-offset {
		return nil, fmt.Errorf("blob %s has %d bytes, too few for %d at offset %d", path, info.Size(), size, offset)
	}
	data := make([]byte, size)
	_, err = f.ReadAt(data, offset)
	return data, err
}

// Append implements Store. It makes one write, so that writers do not mix their
// lines, and starts it with a newline, so that a line torn by a crash spoils no other.
func (d Dir) Append(_ context.Context, run, stream string, lines ...[]byte) error {
	path, err := d.path(run, stream+".jsonl")
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(fmt.Appendf(nil, "\n%s\n", bytes.Join(lines, []byte("\n"))))
	return errors.Join(err, f.Close())
}

// Read implements Store. A cursor is a byte offset.
func (d Dir) Read(_ context.Context, run, stream, cursor string, limit int) ([]Line, error) {
	path, err := d.path(run, stream+".jsonl")
	if err != nil {
		return nil, err
	}
	var start int64
	if cursor != "" {
		if start, err = strconv.ParseInt(cursor, 10, 64); err != nil || start < 0 {
			return nil, fmt.Errorf("%q is %w", cursor, ErrCursor)
		}
	}
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer f.Close()

	var lines []Line
	r := bufio.NewReader(io.NewSectionReader(f, start, math.MaxInt64-start))
	for at := start; len(lines) < limit && (len(lines) == 0 || at-start < readBudget); {
		data, err := r.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			break // what is left is still being written
		}
		if err != nil {
			return nil, err
		}
		at += int64(len(data))
		if data = data[:len(data)-1]; json.Valid(data) {
			lines = append(lines, Line{Data: data, Cursor: strconv.FormatInt(at, 10)})
		}
	}
	return lines, nil
}

// Delete implements Store.
func (d Dir) Delete(_ context.Context, run string) error {
	path, err := d.path(run)
	if err != nil {
		return err
	}
	return os.RemoveAll(path)
}
