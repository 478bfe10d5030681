package datadir

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

func open(t *testing.T, path string) *Dir {
	t.Helper()
	d, err := Open(path)
	must(t, err)
	t.Cleanup(func() { _ = d.Close() })
	return d
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestASecondHostIsToldWhoHoldsTheDirectory(t *testing.T) {
	t.Parallel()
	d := open(t, t.TempDir())
	must(t, d.Announce("http://127.0.0.1:1"))
	_, err := Open(d.Path)
	if _, ok := errors.AsType[*LockedError](err); !ok || !strings.Contains(err.Error(), strconv.Itoa(os.Getpid())+") at http://127.0.0.1:1") {
		t.Errorf("got %v", err)
	}
	if _, err := Find(d.Path); err != nil {
		t.Errorf("the refused host disturbed the first: %v", err)
	}
}

func TestIdentityAndTokenOutliveAHost(t *testing.T) {
	t.Parallel()
	first := open(t, filepath.Join(t.TempDir(), "new", "data"))
	token, err := first.Token()
	must(t, err)
	must(t, first.Close())
	path := filepath.Join(first.Path, tokenFile)
	must(t, os.WriteFile(path, []byte("\ufeff"+token+"\r\n"), 0o644))
	must(t, os.Chmod(path, 0o644))

	second := open(t, first.Path)
	if again, err := second.Token(); err != nil || again != token || len(token) < 20 || second.HostID != first.HostID {
		t.Errorf("token %q then %q (%v), host %q then %q", token, again, err, first.HostID, second.HostID)
	}
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the token's file is %v (%v)", info.Mode(), err)
	}
	if other := open(t, t.TempDir()); other.HostID == first.HostID {
		t.Error("two directories share a host id")
	}
}

func TestOnlyANewDirectoryIsHiddenFromGit(t *testing.T) {
	t.Parallel()
	for path, want := range map[string]string{filepath.Join(t.TempDir(), "new"): "*", t.TempDir(): ""} {
		if got, err := readLine(filepath.Join(open(t, path).Path, ".gitignore")); got != want || err != nil {
			t.Errorf("%s ignores %q (%v)", path, got, err)
		}
	}
}

func TestANewerFormatIsRefusedUntouched(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, formatFile), []byte(strconv.Itoa(Format+1)), 0o600))
	if _, err := Open(dir); err == nil || !strings.Contains(err.Error(), "upgrade Trellis") {
		t.Errorf("got %v", err)
	}
	if entries, _ := os.ReadDir(dir); len(entries) != 1 {
		t.Errorf("the directory now holds %v", entries)
	}
}

func TestFindTrustsOnlyALiveHost(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "data")
	expect := func(want error) Contact {
		t.Helper()
		c, err := Find(path)
		if !errors.Is(err, want) {
			t.Fatalf("got %v, want %v", err, want)
		}
		return c
	}
	expect(ErrNoServer)
	d := open(t, path)
	expect(ErrStarting)
	token, err := d.Token()
	must(t, err)
	must(t, d.Announce("http://127.0.0.1:1"))
	if c := expect(nil); c != (Contact{URL: "http://127.0.0.1:1", PID: os.Getpid(), Token: token}) {
		t.Errorf("got %+v", c)
	}
	must(t, d.lock.Unlock()) // as a killed host does, leaving its address behind
	expect(ErrNoServer)
	open(t, path)
	expect(ErrStarting)
}
