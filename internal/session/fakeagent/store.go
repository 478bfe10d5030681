package fakeagent

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// savedSession is a session as it is kept on disk.
type savedSession struct {
	ID     string  `json:"id"`
	Parent string  `json:"parent,omitempty"`
	Cost   float64 `json:"cost,omitempty"`
	Turns  []*turn `json:"turns,omitempty"`
	// Asides are the replies to messages that came during a turn, or with a prompt. Submitted is the last value.
	Asides    []*turn `json:"asides,omitempty"`
	Submitted any     `json:"submitted,omitempty"`
}

// turn is a prompt, and how far its reply has got.
type turn struct {
	Prompt string `json:"prompt"`
	// Reply is an index into the script's, or byDefault.
	Reply int `json:"reply"`
	Step  int `json:"step"`
	// Faults counts the times that the step has failed or crashed.
	Faults int  `json:"faults,omitempty"`
	Done   bool `json:"done,omitempty"`
	// Resubmit says that the default reply submits the last value again.
	Resubmit bool `json:"resubmit,omitempty"`
	// Said is replayed when the session is loaded.
	Said []string `json:"said,omitempty"`
}

func (s *script) sessionPath(id string) string {
	return filepath.Join(s.resolve(s.Sessions), url.PathEscape(id)+".json")
}

func (s *script) loadSession(id string) (*savedSession, error) {
	raw, err := os.ReadFile(s.sessionPath(id))
	if err != nil {
		return nil, err
	}
	m := &savedSession{}
	return m, json.Unmarshal(raw, m)
}

func (s *script) saveSession(m *savedSession) error {
	raw, err := json.Marshal(m)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(s.resolve(s.Sessions), 0o700); err != nil {
		return err
	}
	return renameio.WriteFile(s.sessionPath(m.ID), raw, 0o600)
}

// claim takes one of a reply's limited uses, which all of the script's processes share.
func (s *script) claim(index, times int) (bool, error) {
	for n := range times {
		name := filepath.Join(s.resolve(s.Sessions), fmt.Sprintf("used-%d-%d", index, n))
		if err := os.Mkdir(name, 0o700); !errors.Is(err, fs.ErrExist) {
			return err == nil, err
		}
	}
	return times == 0, nil
}

// Seen is a line of the record: one prompt as the agent received it.
type Seen struct {
	Session string `json:"session"`
	// Opened is how this process came by the session: new, resume, load or fork. Parent is a fork's origin.
	Opened string `json:"opened"`
	Parent string `json:"parent,omitempty"`
	Turn   int    `json:"turn"`
	Prompt string `json:"prompt"`
	// Interrupted marks a prompt that continues a turn. Its Prompt is empty, unless Trellis repeated it.
	Interrupted bool `json:"interrupted,omitempty"`
	// Message is a person's. Steered says that it came in the middle of a turn.
	Message      string   `json:"message,omitempty"`
	Steered      bool     `json:"steered,omitempty"`
	Instructions string   `json:"instructions,omitempty"`
	Agent        string   `json:"agent,omitempty"`
	Model        string   `json:"model,omitempty"`
	Tools        []string `json:"tools,omitzero"`
	Dir          string   `json:"dir"`
	PID          int      `json:"pid"`

	// note says that Prompt asks for a handoff's note, and resubmit that a value is wanted after Message.
	note, resubmit bool
}

func (s *script) record(seen Seen) error {
	if s.Record == "" {
		return nil
	}
	line, err := json.Marshal(seen)
	if err != nil {
		return err
	}
	f, err := os.OpenFile(s.resolve(s.Record), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(append(line, '\n'))
	return errors.Join(err, f.Close())
}

// ReadRecord returns the complete lines of a record; none if the file is not there yet.
func ReadRecord(path string) ([]Seen, error) {
	raw, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var all []Seen
	for line := range bytes.Lines(raw[:bytes.LastIndexByte(raw, '\n')+1]) {
		var seen Seen
		if err := json.Unmarshal(line, &seen); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		all = append(all, seen)
	}
	return all, nil
}
