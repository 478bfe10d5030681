package sandbox

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/trellis-flow/trellis/internal/settings"
	"github.com/trellis-flow/trellis/internal/wire"
	"github.com/trellis-flow/trellis/internal/workspace/git"
)

// Policy says what a program may do.
type Policy struct {
	// Sandbox has the host's settings, which win over the rest.
	settings.Sandbox
	// SettingsFile is the host's. It and the flows beside it cannot be changed. Secret has the paths that only the host may read.
	SettingsFile string
	Secret       []string

	// Dir is where the program starts, and writes unless it is ReadOnly. Workspace is where earlier agents of its run have written.
	Dir, Workspace string
	ReadOnly       bool
	Env            map[string]string
	Needs          Needs
	// Refs is the folder of refs under which git keeps what the program leaves on other branches than its own.
	Refs string
	// Task is whose log is told of a sandbox that is found after its host has died.
	Task wire.TaskRef
}

// Needs is what one kind of agent must have. Its paths are absolute.
type Needs struct {
	// Hosts are as in the settings.
	Hosts []string
	// Private directories start empty, and go with the sandbox. The paths of the other lists may lie in them.
	Private []string
	// Read has those that it sees, Copy the files that it may change for as long as it runs, and Write those that it may change for good.
	// Any of them may be absent, except that a path of Write that ends in a slash is made.
	Read, Copy, Write []string
}

func (m *mounts) addNeeds(n Needs) (err error) {
	for _, path := range slices.Concat(n.Private, n.Write) {
		if slices.Contains(n.Private, path) || strings.HasSuffix(path, "/") {
			err = errors.Join(err, os.MkdirAll(path, 0o700))
		}
	}
	m.set(private, n.Private...)
	for _, path := range n.Write {
		if git.Exists(path) {
			m.set(writable, path)
		}
	}
	m.set(readable, n.Read...)
	for _, path := range n.Copy {
		m.put(copied, path, "")
	}
	return err
}

// addSettings applies read and write, which do not go through a link that an agent could have made.
func (p *Policy) addSettings(m *mounts, root string) error {
	for _, path := range slices.Concat(p.Read, p.Write) {
		end, links := resolve(path)
		for link := range links {
			if slices.ContainsFunc(append([]string{root}, p.Write...), func(area string) bool { return within(realPath(area), link) }) {
				return fmt.Errorf("[sandbox] names %s, but agents can change the symbolic link %s on the way there; name %s", path, link, end)
			}
		}
		if slices.Contains(p.Write, path) && !git.Exists(end) {
			if err := os.MkdirAll(end, 0o777); err != nil {
				return fmt.Errorf("[sandbox] write: %w", err)
			}
		}
	}
	m.set(readable, p.Read...)
	m.set(writable, p.Write...)
	return nil
}
