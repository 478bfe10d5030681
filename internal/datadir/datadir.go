// Package datadir owns a host's data directory: its lock, format, identity and
// token, and the file through which the CLI finds the server.
package datadir

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"
)

// Format is the newest layout of a data directory that this build understands.
const Format = 1

const (
	formatFile  = "format"
	lockFile    = "lock"
	hostFile    = "host-id"
	tokenFile   = "token"
	contactFile = "server.json"
)

// lockTimeout outlasts a call of Find, which holds the lock for a moment to see whether it is free.
const lockTimeout = 500 * time.Millisecond

// Dir is a data directory that this process has locked.
type Dir struct {
	// Path is absolute.
	Path string
	// HostID is the same for every host that ever opens the directory.
	HostID string

	lock *flock.Flock
	// reserving guards the reserve, which was last given up at freed.
	reserving sync.Mutex
	freed     time.Time
}

// Beside returns the data directories of other hosts that lie next to path.
func Beside(path string) (found []string) {
	entries, _ := os.ReadDir(filepath.Dir(path)) // then nobody can list them
	for _, e := range entries {
		dir := filepath.Join(filepath.Dir(path), e.Name())
		if _, err := os.Lstat(filepath.Join(dir, hostFile)); err == nil && dir != path {
			found = append(found, dir)
		}
	}
	return found
}

// LockedError says that another host is using a directory.
type LockedError struct {
	Dir string
	// PID is the holder's process id, and URL where it listens. Either may be unknown.
	PID int
	URL string
}

func (e *LockedError) Error() string {
	holder := "another Trellis host"
	if e.PID != 0 {
		holder += fmt.Sprintf(" (process %d)", e.PID)
	}
	if e.URL != "" {
		holder += " at " + e.URL
	}
	return fmt.Sprintf("the data directory %s is in use by %s; use that host, stop it, or choose another directory with --data", e.Dir, holder)
}

// Open creates the directory if need be, and locks it until Close or the end of
// the process. A directory in a newer format is refused before anything is written to it.
func Open(path string) (*Dir, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if err := checkFormat(path); err != nil {
		return nil, err
	}
	if err := Create(path); err != nil {
		return nil, fmt.Errorf("creating the data directory: %w; choose another with --data", err)
	}
	d := &Dir{Path: path, lock: flock.New(filepath.Join(path, lockFile))}
	ctx, cancel := context.WithTimeout(context.Background(), lockTimeout)
	defer cancel()
	if _, err := d.lock.TryLockContext(ctx, 20*time.Millisecond); errors.Is(err, context.DeadlineExceeded) {
		contact, _ := Find(path) // only to name the holder
		return nil, &LockedError{Dir: path, PID: holder(path), URL: contact.URL}
	} else if err != nil {
		return nil, fmt.Errorf("locking the data directory: %w; choose another with --data", err)
	}
	if err := d.prepare(); err != nil {
		return nil, errors.Join(fmt.Errorf("preparing the data directory: %w", err), d.lock.Unlock())
	}
	return d, nil
}

// Create makes a data directory and hides it, and so its token, from git. One that exists may have other uses.
func Create(dir string) error {
	if _, err := os.Stat(dir); err == nil {
		return nil
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, ".gitignore"), []byte("*\n"), 0o600)
}

// Check says why a host could not use a directory, without making or locking it.
func Check(path string) error {
	if err := checkFormat(path); err != nil {
		return err
	}
	for _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) && path != filepath.Dir(path); _, err = os.Stat(path) {
		path = filepath.Dir(path)
	}
	if err := unix.Access(path, unix.W_OK|unix.X_OK); err != nil {
		return fmt.Errorf("cannot write in %s: %w; change its permissions, or choose another directory with --data", path, err)
	}
	return (&Dir{Path: path}).CheckSpace()
}

func checkFormat(dir string) error {
	text, err := readLine(filepath.Join(dir, formatFile))
	if err != nil {
		return fmt.Errorf("opening the data directory: %w; choose another with --data", err)
	}
	if text == "" {
		return nil
	}
	format, err := strconv.Atoi(text)
	if err != nil {
		return fmt.Errorf("%s does not hold a format number, so this is not a Trellis data directory; choose another with --data", filepath.Join(dir, formatFile))
	}
	if format > Format {
		return fmt.Errorf("the data directory %s has format %d, and this Trellis reads formats up to %d; upgrade Trellis, or choose another directory with --data", dir, format, Format)
	}
	return nil
}

func (d *Dir) prepare() (err error) {
	d.FreeReserve() // a host must start before it can delete a run
	if err := d.Withdraw(); err != nil {
		return err
	}
	// Written in place: a rename would leave the lock on a file that nobody else can open.
	if err := os.WriteFile(d.lock.Path(), []byte(strconv.Itoa(os.Getpid())+"\n"), 0o600); err != nil {
		return err
	}
	if _, err := d.keep(formatFile, strconv.Itoa(Format)); err != nil {
		return err
	}
	d.HostID, err = d.keep(hostFile, strings.ToLower(rand.Text()[:12]))
	return err
}

// Token returns the directory's API token, which the first call generates.
func (d *Dir) Token() (string, error) {
	token, err := d.keep(tokenFile, rand.Text())
	if err == nil {
		err = os.Chmod(filepath.Join(d.Path, tokenFile), 0o600)
	}
	if err != nil {
		return "", fmt.Errorf("storing the token: %w", err)
	}
	return token, nil
}

// keep returns the line in a file, and writes fresh there first if it has none.
func (d *Dir) keep(name, fresh string) (string, error) {
	path := filepath.Join(d.Path, name)
	if line, err := readLine(path); err != nil || line != "" {
		return line, err
	}
	return fresh, renameio.WriteFile(path, []byte(fresh+"\n"), 0o600)
}

// Close withdraws the server's address and lets another host have the directory.
func (d *Dir) Close() error { return errors.Join(d.Withdraw(), d.lock.Unlock()) }

// Token returns the token stored in a data directory, or "" if there is none.
func Token(dir string) (string, error) { return readLine(filepath.Join(dir, tokenFile)) }

// holder returns the id of the process that locked dir last, or 0.
func holder(dir string) int {
	line, _ := readLine(filepath.Join(dir, lockFile))
	pid, _ := strconv.Atoi(line)
	return pid
}

// readLine returns a one-line file without its padding, or "" if there is no such file.
func readLine(path string) (string, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return strings.Trim(string(data), "\ufeff \t\r\n"), err
}
