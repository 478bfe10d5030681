// Package secret holds the values that a host's [secrets] table names, and keeps them out of text and environments.
package secret

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Secret is one value, or the reason why there is none.
type Secret struct {
	Value string
	// Variable is the one that the value comes from, if any.
	Variable string
	// Problem says why there is no Value.
	Problem string
}

// Set is a host's secrets. It does not change. The nil Set is empty.
type Set struct {
	byName map[string]Secret
	forms  []form
}

// New returns the Set of these secrets, by name.
func New(secrets map[string]Secret) *Set {
	s := &Set{byName: secrets}
	for _, name := range s.Names() {
		s.forms = append(s.forms, formsOf(name, secrets[name].Value)...)
	}
	return s
}

// Names lists the secrets, set or not, in order.
func (s *Set) Names() []string {
	if s == nil {
		return nil
	}
	return slices.Sorted(maps.Keys(s.byName))
}

// Has reports whether the table names a secret, set or not.
func (s *Set) Has(name string) bool { return slices.Contains(s.Names(), name) }

// Value returns a secret, or says why it cannot.
func (s *Set) Value(name string) (string, error) {
	if !s.Has(name) {
		return "", fmt.Errorf("there is no secret %q; add it to [secrets] in trellis.toml, which has %s", name, cmp.Or(strings.Join(s.Names(), ", "), "none"))
	}
	if problem := s.byName[name].Problem; problem != "" {
		return "", fmt.Errorf("the secret %s is not set: %s", name, problem)
	}
	return s.byName[name].Value, nil
}

// Withhold returns an environment without the variables that the secrets come from.
func (s *Set) Withhold(environ []string) []string {
	if s == nil {
		return environ
	}
	return slices.DeleteFunc(slices.Clone(environ), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return name != "" && slices.Contains(s.Variables(), name)
	})
}

// Variables lists those that the secrets come from.
func (s *Set) Variables() (names []string) {
	for _, name := range s.Names() {
		if v := s.byName[name].Variable; v != "" {
			names = append(names, v)
		}
	}
	return names
}
