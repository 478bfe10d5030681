package proc

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	recordSuffix = ".tree"
	// killWait bounds the wait for processes that were sent SIGKILL.
	killWait = 10 * time.Second
)

// process is a row of the system's process table.
type process struct {
	identity
	parent, session int
}

// identity names one process for good: a process id alone is used again.
type identity struct {
	pid int
	// boot and start say when it began; start rises within a boot.
	boot  string
	start int64
}

// record is the file that lists a tree's processes, the program first. Its
// host keeps it locked, so a record that can be locked has lost its host, or is a copy.
type record struct {
	file  *os.File
	path  string
	root  identity
	known map[identity]bool
}

func newRecord(dir, id string) (*record, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	f, err := os.OpenFile(filepath.Join(dir, id), os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if err != nil {
		return nil, err
	}
	r := &record{file: f, path: f.Name() + recordSuffix, known: map[identity]bool{}}
	// It gets the name that Sweep looks for only once it is locked.
	if err := errors.Join(lock(f), os.Rename(f.Name(), r.path)); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return r, nil
}

func lock(f *os.File) error { return syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) }

// marker is the variable that descendants inherit. It identifies one that
// detached itself between two scans.
func (r *record) marker() string {
	return "_TRELLIS_TREE_" + strings.TrimSuffix(filepath.Base(r.path), recordSuffix) + "=1"
}

func (r *record) add(p process) {
	if !r.known[p.identity] {
		r.remember(p.identity)
		_, _ = fmt.Fprintln(r.file, p.pid, p.boot, p.start) // on a full disk, Sweep still has the marker
	}
}

func (r *record) remember(id identity) {
	if r.root.pid == 0 {
		r.root = id
	}
	r.known[id] = true
}

// scan returns the tree's live processes: those on record or marked, their
// children, and all that share a session with one, since no outsider can join it.
func (r *record) scan(marked bool) ([]process, error) {
	rest, err := table()
	if err != nil {
		return nil, fmt.Errorf("listing processes: %w", err)
	}
	var members []process
	pids, sessions := map[int]bool{}, map[int]bool{}
	for grown := true; grown; marked = false {
		grown = false
		outside := rest[:0]
		for _, p := range rest {
			if p.pid == os.Getpid() || p.start < r.root.start {
				continue
			}
			if !r.known[p.identity] && !pids[p.parent] && !sessions[p.session] && (!marked || !inherited(p.pid, r.marker())) {
				outside = append(outside, p)
				continue
			}
			r.add(p)
			members = append(members, p)
			pids[p.pid], sessions[p.session], grown = true, p.session > 0, true
		}
		rest = outside
	}
	return members, nil
}

// end ends the tree and removes the record. If that fails, the record stays for the next Sweep.
func (r *record) end(grace time.Duration) error {
	began := time.Now()
	warned := map[identity]bool{}
	for pause := 2 * time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		members, err := r.scan(true)
		switch {
		case err != nil:
			return errors.Join(err, r.file.Close())
		case len(members) == 0:
			return r.remove()
		case time.Since(began) > grace+killWait:
			return errors.Join(fmt.Errorf("process %d is still running after SIGKILL", members[0].pid), r.file.Close())
		}
		for _, p := range members {
			if time.Since(began) >= grace {
				signal(p, syscall.SIGKILL)
			} else if !warned[p.identity] {
				warned[p.identity] = true
				signal(p, syscall.SIGTERM)
			}
		}
		time.Sleep(pause)
	}
}

// signal takes a handle before it checks who has the id: on Linux, that leaves no gap.
func signal(p process, sig syscall.Signal) {
	handle, err := os.FindProcess(p.pid)
	if err != nil {
		return
	}
	if now, ok := lookup(p.pid); ok && now.identity == p.identity {
		_ = handle.Signal(sig) // the next scan tells
	}
	_ = handle.Release()
}

func (r *record) remove() error { return errors.Join(os.RemoveAll(r.path), r.file.Close()) }

// Sweep ends the trees recorded in dir whose host has died. It leaves those of
// live hosts alone, even if dir is a copy of theirs.
func Sweep(dir string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, e := range entries {
		if strings.HasSuffix(e.Name(), recordSuffix) {
			err = errors.Join(err, sweep(filepath.Join(dir, e.Name())))
		}
	}
	return err
}

func sweep(path string) error {
	f, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if lock(f) != nil {
		return f.Close()
	}
	r := &record{file: f, path: path, known: map[identity]bool{}}
	for {
		var id identity
		if _, err := fmt.Fscanln(f, &id.pid, &id.boot, &id.start); err != nil {
			break
		}
		r.remember(id)
	}
	if hosted, err := r.hosted(); err != nil || hosted {
		return errors.Join(err, f.Close())
	}
	return r.end(0)
}

// hosted reports whether the tree is still the child of a host, whose record this is a copy of.
func (r *record) hosted() (bool, error) {
	members, err := r.scan(true)
	return slices.ContainsFunc(members, func(p process) bool {
		inside := slices.ContainsFunc(members, func(parent process) bool { return parent.pid == p.parent })
		return !inside && isHost(p.parent, r.file)
	}), err
}
