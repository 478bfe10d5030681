package managed

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"
)

// The files in Options.Dir.
const (
	databaseFile = "temporal.db"
	recordFile   = "server.json"
	lockFile     = "server.lock"
	logFile      = "server.log"
)

// record is what one start leaves for the next.
type record struct {
	// Version is that of the server which last opened the database.
	Version string `json:"version"`
	Port    int    `json:"port"`
	UIPort  int    `json:"ui_port,omitempty"`
	// Prepared is the namespace that an earlier start has made ready for runs.
	Prepared string `json:"prepared,omitempty"`
	// Group is the server's process group. It is believed only while lockFile is held.
	Group int `json:"group,omitempty"`
}

func readRecord(dir string) (record, error) {
	var r record
	path := filepath.Join(dir, recordFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return r, nil
	} else if err != nil {
		return r, err
	}
	if err := json.Unmarshal(data, &r); err != nil {
		return r, fmt.Errorf("%s is damaged; delete it, which loses no run: %w", path, err)
	}
	return r, nil
}

// Prepared reports whether a server has been started in dir before. Only a first start leaves anything half done if it is cut short.
func Prepared(dir string) bool {
	r, err := readRecord(dir)
	return err == nil && r.Prepared != "" && exists(filepath.Join(dir, databaseFile))
}

// namespaceRefresh is how often the server reads its namespaces again: sooner at a start that will change one.
func (r record) namespaceRefresh() time.Duration {
	if r.Prepared == "" {
		return 500 * time.Millisecond
	}
	return 2 * time.Second
}

func (r record) write(dir string) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return renameio.WriteFile(filepath.Join(dir, recordFile), append(data, '\n'), 0o600)
}

// backUp copies the closed database, with its write-ahead log, to a new directory and returns that.
func backUp(dir, version string) (string, error) {
	staging, err := os.MkdirTemp(dir, ".backup-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(staging)
	for _, name := range []string{databaseFile, databaseFile + "-wal", recordFile} {
		if from := filepath.Join(dir, name); exists(from) {
			if err := copyFile(from, filepath.Join(staging, name)); err != nil {
				return "", err
			}
		}
	}
	backup := filepath.Join(dir, "backup-"+version+"-"+time.Now().UTC().Format("20060102T150405.000"))
	return backup, os.Rename(staging, backup)
}

func copyFile(from, to string) error {
	src, err := os.Open(from)
	if err != nil {
		return err
	}
	defer src.Close()
	dst, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(dst, src)
	return errors.Join(err, dst.Sync(), dst.Close())
}
