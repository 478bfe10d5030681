package blob

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/google/renameio/v2"
)

// Dir is a Store in a directory, with a subdirectory for each run. It never makes the directory itself.
type Dir string

const streamSuffix = ".jsonl"

func dirName(run string) string {
	if run != strings.ToLower(run) { // some file systems would take PR-7 for pr-7
		return run + "~" + hashOf([]byte(run))[:8]
	}
	return run
}

func (d Dir) path(run string, elems ...string) (string, error) {
	return filepath.Join(append([]string{string(d), dirName(run)}, elems...)...), checkNames(append([]string{run}, elems...)...)
}

func (d Dir) streamPath(run, stream string) (string, error) {
	path, err := d.path(run, stream)
	return path + streamSuffix, err
}

// Put implements Store.
func (d Dir) Put(_ context.Context, run string, data []byte) (string, error) {
	hash := hashOf(data)
	path, err := d.path(run, hash)
	if err != nil {
		return "", err
	}
	if file(path).intact() {
		return hash, nil
	}
	return hash, fault(writeDurably(path, data), "store %d bytes", len(data))
}

// writeDurably syncs the directory too: a history may name the blob as soon as this returns.
func writeDurably(path string, data []byte) error {
	dir := filepath.Dir(path)
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if err := renameio.WriteFile(path, data, 0o600, renameio.WithTempDir(dir)); err != nil {
		return err
	}
	return syncDir(dir)
}

func syncDir(dir string) error {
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
	return file(path).read(offset, size)
}

func file(path string) source {
	return source{where: path, hash: filepath.Base(path), copy: func(w io.Writer, offset, n int64) error {
		f, err := os.Open(path)
		if errors.Is(err, fs.ErrNotExist) {
			return errMissing(path)
		}
		if err == nil {
			defer f.Close()
			_, err = io.Copy(w, io.NewSectionReader(f, offset, cmp.Or(n, math.MaxInt64)))
		}
		return fault(err, "read a blob")
	}}
}

// Append implements Store. It starts with a newline, so that a line torn by a crash spoils no other.
func (d Dir) Append(_ context.Context, run, stream string, lines ...[]byte) error {
	path, err := d.streamPath(run, stream)
	if err != nil {
		return err
	}
	return fault(appendLocked(path, fmt.Appendf(nil, "\n%s\n", bytes.Join(lines, []byte("\n")))), "append to a stream")
}

// appendLocked takes a lock because O_APPEND alone does not keep the clients of NFS from overwriting each other.
func appendLocked(path string, data []byte) error {
	if err := os.Mkdir(filepath.Dir(path), 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	f, err := os.OpenFile(path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	if err = syscall.Flock(int(f.Fd()), syscall.LOCK_EX); err == nil {
		err = appendWhole(f, data)
		// A child that is being started shares the lock, so closing would not be enough.
		err = errors.Join(err, syscall.Flock(int(f.Fd()), syscall.LOCK_UN))
	}
	return errors.Join(err, f.Close())
}

// appendWhole takes back a write that was cut short, whose lines would be there twice once it is repeated.
func appendWhole(f *os.File, data []byte) error {
	end, err := f.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	if _, err = f.Write(data); err != nil {
		_ = f.Truncate(end) // the write's error is the cause
	}
	return err
}

// Read implements Store. A cursor is a byte offset.
func (d Dir) Read(_ context.Context, run, stream, cursor string, limit int) ([]Line, error) {
	path, err := d.streamPath(run, stream)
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
		return nil, fault(err, "read a stream")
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
			return nil, fault(err, "read a stream")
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
	return fault(os.RemoveAll(path), "delete")
}

const noteSuffix = ".json"

// SetNote implements Store.
func (d Dir) SetNote(_ context.Context, name string, data []byte) error {
	path, err := d.path(notes, name)
	switch {
	case err != nil:
		return err
	case data == nil:
		return fault(os.RemoveAll(path+noteSuffix), "remove a note")
	}
	return fault(writeDurably(path+noteSuffix, data), "store a note")
}

// Notes implements Store.
func (d Dir) Notes(ctx context.Context) (map[string][]byte, error) { return d.Rows(ctx, notes) }
