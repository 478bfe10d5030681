package datadir

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"
)

// The reasons for which Find has no server to offer.
var (
	ErrNoServer = errors.New("no server is using this data directory")
	ErrStarting = errors.New("the host of this data directory is not accepting requests yet")
)

// Contact says how to reach a running server.
type Contact struct {
	// URL has no path, as in http://127.0.0.1:7420.
	URL string `json:"url"`
	PID int    `json:"pid"`
	// Token is the stored token. A server that was given its token has stored none.
	Token string `json:"-"`
}

// Announce records that this process accepts requests at url.
func (d *Dir) Announce(url string) error {
	data, err := json.Marshal(Contact{URL: url, PID: os.Getpid()})
	if err != nil {
		return err
	}
	return renameio.WriteFile(filepath.Join(d.Path, contactFile), append(data, '\n'), 0o600)
}

// Withdraw reverses Announce.
func (d *Dir) Withdraw() error {
	if err := os.Remove(filepath.Join(d.Path, contactFile)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Find returns the server of a data directory, and creates nothing. It trusts an
// address only while the lock is held: the port of a killed host may be anyone's
// by now, and must not be sent the token.
func Find(dir string) (Contact, error) {
	lock := flock.New(filepath.Join(dir, lockFile), flock.SetFlag(os.O_RDONLY))
	free, err := lock.TryRLock()
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return Contact{}, ErrNoServer
	case err != nil:
		return Contact{}, fmt.Errorf("looking for a server: %w", err)
	case free:
		_ = lock.Unlock() // closes the file, whatever it returns
		return Contact{}, ErrNoServer
	}
	path := filepath.Join(dir, contactFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return Contact{}, ErrStarting
	} else if err != nil {
		return Contact{}, fmt.Errorf("looking for a server: %w", err)
	}
	var c Contact
	if err := json.Unmarshal(data, &c); err != nil {
		return Contact{}, fmt.Errorf("%s is damaged (%w); restart the server", path, err)
	}
	c.Token, err = Token(dir)
	return c, err
}
