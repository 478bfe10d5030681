// Package fakeagent is an ACP agent that follows a script and calls no model.
// docs/scripted-agent.md describes the format.
package fakeagent

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2"
)

type script struct {
	// Record is a file that gets a Seen for each prompt. Sessions is the directory that keeps sessions.
	Record   string `toml:"record"`
	Sessions string `toml:"sessions"`
	// Lacks lists the abilities to do without.
	Lacks   []string `toml:"lacks"`
	Replies []*reply `toml:"reply"`

	dir string
}

type reply struct {
	Match   string `toml:"match"`
	Opening string `toml:"opening"`
	Agent   string `toml:"agent"`
	Turn    int    `toml:"turn"`
	Times   int    `toml:"times"`
	Steps   []step `toml:"steps"`
	Say     string `toml:"say"`

	match, opening *regexp.Regexp
}

// step has one action, and what qualifies it.
type step struct {
	action
	Text       string         `toml:"text"`
	Kind       string         `toml:"kind"`
	Args       map[string]any `toml:"args"`
	Options    []string       `toml:"options"`
	Permission bool           `toml:"permission"`
	Repeat     int            `toml:"repeat"`
}

type action struct {
	Say      string  `toml:"say"`
	Think    string  `toml:"think"`
	Subagent string  `toml:"subagent"`
	Tool     string  `toml:"tool"`
	Write    string  `toml:"write"`
	Run      string  `toml:"run"`
	Submit   any     `toml:"submit"`
	Ask      string  `toml:"ask"`
	Log      string  `toml:"log"`
	Call     string  `toml:"call"`
	Cost     float64 `toml:"cost"`
	Tokens   []int64 `toml:"tokens"`
	Context  []int64 `toml:"context"`
	Limit    string  `toml:"limit"`
	Wait     string  `toml:"wait"`
	Sleep    string  `toml:"sleep"`
	Fail     string  `toml:"fail"`
	Crash    string  `toml:"crash"`
	Stop     string  `toml:"stop"`
}

func load(path string) (*script, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	raw, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	s := &script{dir: filepath.Dir(path)}
	err = toml.NewDecoder(bytes.NewReader(bytes.TrimPrefix(raw, []byte("\ufeff")))).DisallowUnknownFields().Decode(s)
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		return nil, fmt.Errorf("%s has an unknown key:\n%s", path, unknown.String())
	} else if bad, ok := errors.AsType[*toml.DecodeError](err); ok {
		return nil, fmt.Errorf("%s is not a valid script:\n%s", path, bad.String())
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if err := s.prepare(); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return s, nil
}

func (s *script) prepare() error {
	abilities := []string{"resume", "load", "fork", "mcp", "connection", "restrictions", "steering"}
	for _, name := range s.Lacks {
		if !slices.Contains(abilities, name) {
			return fmt.Errorf("lacks: %q is not one of %s", name, strings.Join(abilities, ", "))
		}
	}
	if len(s.Replies) == 0 {
		return errors.New("the script has no [[reply]]")
	}
	if s.Sessions == "" {
		s.Sessions = ".trellis/scripted-sessions"
	}
	for i, r := range s.Replies {
		if err := r.prepare(); err != nil {
			return fmt.Errorf("reply %d: %w", i+1, err)
		}
	}
	return nil
}

func (r *reply) prepare() (err error) {
	if r.match, err = regexp.Compile(r.Match); err != nil {
		return fmt.Errorf("match: %w", err)
	}
	if r.opening, err = regexp.Compile(r.Opening); err != nil {
		return fmt.Errorf("opening: %w", err)
	}
	if r.Say != "" {
		r.Steps = append(r.Steps, step{action: action{Say: r.Say}})
	}
	for i, st := range r.Steps {
		if err := st.check(); err != nil {
			return fmt.Errorf("step %d: %w", i+1, err)
		}
	}
	return nil
}

func (st step) check() error {
	var set []string
	for field, value := range reflect.ValueOf(st.action).Fields() {
		if !value.IsZero() {
			set = append(set, field.Tag.Get("toml"))
		}
	}
	switch {
	case len(set) != 1:
		return fmt.Errorf("a step needs exactly one action, such as say or write, but this one has %d: %v", len(set), set)
	case st.Tokens != nil && len(st.Tokens) != 2:
		return errors.New("tokens must be [input, output]")
	case st.Call != "" && !strings.Contains(st.Call, "/"):
		return errors.New(`call must be "server/tool"`)
	case st.Context != nil && len(st.Context) != 2:
		return errors.New("context must be [used, size]")
	case st.Sleep+st.Limit != "":
		_, err := time.ParseDuration(st.Sleep + st.Limit)
		return err
	}
	return nil
}

func (s *script) has(ability string) bool { return !slices.Contains(s.Lacks, ability) }

// resolve resolves a path that the script gives relative to itself.
func (s *script) resolve(path string) string { return absolute(s.dir, path) }

func absolute(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}
