package datadir

import (
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const manifestsDir, manifestSuffix = "manifests", ".json"

// ManifestFile holds the manifest of a run that a command has followed to its end.
func ManifestFile(data, run string) string {
	return filepath.Join(data, manifestsDir, url.PathEscape(run)+manifestSuffix)
}

// Manifests returns the runs whose ManifestFile was written before a time.
func Manifests(data string, before time.Time) (runs []string, _ error) {
	files, err := WrittenBefore(filepath.Join(data, manifestsDir), manifestSuffix, before)
	for path := range files {
		if run, err := url.PathUnescape(strings.TrimSuffix(filepath.Base(path), manifestSuffix)); err == nil {
			runs = append(runs, run)
		}
	}
	return runs, err
}

// WrittenBefore returns the paths in dir that have a suffix and were last written before a time, each with when. dir need not exist.
func WrittenBefore(dir, suffix string, before time.Time) (map[string]time.Time, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	files := map[string]time.Time{}
	for _, e := range entries {
		if info, err := e.Info(); err == nil && strings.HasSuffix(e.Name(), suffix) && info.ModTime().Before(before) {
			files[filepath.Join(dir, e.Name())] = info.ModTime()
		}
	}
	return files, err
}
