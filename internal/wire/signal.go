package wire

import (
	"errors"
	"fmt"
	"time"
	"unicode/utf8"
)

// Await is a body's wait for a signal.
type Await struct {
	Key string `json:"key"`
	// Within is the time limit; zero is none.
	Within time.Duration `json:"within,omitempty"`
	// Again says that the body has dropped the last signal, so that the time limit does not begin anew.
	Again bool `json:"again,omitempty"`
}

// MaxKey bounds a signal's key and its id, in bytes.
const MaxKey = 500

// CheckKey says why a signal cannot have this key.
func CheckKey(key string) error {
	switch {
	case key == "":
		return errors.New("the key is empty")
	case len(key) > MaxKey:
		return fmt.Errorf("the key has %d bytes, and the limit is %d", len(key), MaxKey)
	case !utf8.ValidString(key):
		return fmt.Errorf("the key %q is not UTF-8", key)
	}
	return nil
}
