package sandbox

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// access is what a sandbox has of a path, and of all below it that has no rule of its own.
type access int

const (
	// readable is the host's, read-only. It is what a path has if no rule says otherwise.
	readable access = iota
	// kept is readable, but only where that undoes private. It uncovers nothing that is hidden.
	kept
	// protected takes back writable, and changes nothing else.
	protected
	writable
	// private is an empty directory that goes with the sandbox.
	private
	hidden
	// replaced is writable, and is another file or directory than the host has there. So is frozen, but read-only.
	replaced
	frozen
	// copied is the host's file in a private directory, where it can be replaced.
	copied
)

type rule struct {
	access access
	// source is what private, replaced and frozen put at the path.
	source string
}

// mounts is the sandbox's view of the files. A deeper rule wins over one above it, and a later one over an earlier one for the same path.
type mounts struct {
	// rules is keyed by paths that have no symbolic links. links has those that were passed on the way there.
	rules map[string]rule
	links map[string]string
}

func newMounts() *mounts {
	return &mounts{rules: map[string]rule{"/": {access: readable}}, links: map[string]string{}}
}

func (m *mounts) set(a access, paths ...string) {
	for _, path := range paths {
		if filepath.IsAbs(path) {
			path = m.follow(path)
			if old, ruled := m.rules[path]; path != "/" && (a != protected || !ruled || old.access == writable) {
				m.rules[path] = rule{access: a}
			}
		}
	}
}

// put has source appear at path, whatever the host has there.
func (m *mounts) put(a access, path, source string) {
	path = filepath.Join(m.follow(filepath.Dir(path)), filepath.Base(path))
	m.rules[path] = rule{a, source}
}

func (m *mounts) follow(path string) string {
	end, links := resolve(path)
	maps.Copy(m.links, links)
	return end
}

// resolve returns where an absolute path leads, if only once it is made, and the symbolic links on the way with their targets.
func resolve(path string) (end string, links map[string]string) {
	const maxLinks = 40
	end, links = "/", map[string]string{}
	for rest, passed := strings.Split(path, "/"), 0; len(rest) > 0; {
		next := filepath.Join(end, rest[0])
		rest = rest[1:]
		target, err := os.Readlink(next)
		if err != nil || passed == maxLinks {
			end = next
			continue
		}
		links[next], rest, passed = target, append(strings.Split(target, "/"), rest...), passed+1
		if filepath.IsAbs(target) {
			end = "/"
		}
	}
	return end, links
}

func realPath(path string) string {
	end, _ := resolve(path)
	return end
}

func within(top, path string) bool {
	rel, err := filepath.Rel(top, path)
	return err == nil && filepath.IsLocal(rel)
}

// above returns the nearest directory around path that is in rules.
func above(rules map[string]rule, path string) string {
	for {
		path = filepath.Dir(path)
		if _, ok := rules[path]; ok {
			return path
		}
	}
}

// layout is the rules as arguments for bubblewrap, and what has to be watched for them to hold.
type layout struct {
	args    []string
	watched []watched
}

// lay makes the private directories under dir.
func (m *mounts) lay(dir string) (l layout, err error) {
	empty := filepath.Join(dir, "empty")
	err = os.WriteFile(empty, nil, 0o400)
	var (
		// applied has the rules that change something. pins has, for a writable directory, those inside it that must not be renamed.
		applied = map[string]rule{"/": m.rules["/"]}
		steps   = map[string][]string{}
		pins    = map[string][]string{}
		last    []string
	)
	for i, path := range slices.Sorted(maps.Keys(m.rules))[1:] {
		r, top := m.rules[path], above(applied, path)
		outer := applied[top].access
		shows := outer == readable || outer == writable
		info, absent := os.Lstat(path)
		switch r.access {
		case readable, kept:
			if absent != nil || shows || r.access == kept && outer != private {
				continue
			}
			r.access, steps[path] = readable, []string{"--ro-bind-try", path, path}
		case protected:
			if outer != writable {
				continue
			}
			if l.watched = append(l.watched, watched{path: path, was: info, protected: true}); absent == nil {
				r.access, steps[path] = readable, []string{"--ro-bind", path, path}
			}
		case hidden:
			if shows {
				l.watched = append(l.watched, watched{path: path, was: info})
			}
			if shows && absent == nil && info.IsDir() {
				steps[path], last = []string{"--tmpfs", path}, append(last, "--remount-ro", path)
			} else if shows && absent == nil {
				steps[path] = []string{"--ro-bind", empty, path}
			}
		case private:
			if shows && (absent != nil || !info.IsDir()) {
				continue
			}
			r.source = filepath.Join(dir, strconv.Itoa(i))
			err, steps[path] = errors.Join(err, os.Mkdir(r.source, 0o700)), []string{"--bind", r.source, path}
		case copied:
			if text, unread := os.ReadFile(path); unread == nil && outer == private && top == filepath.Dir(path) {
				err, steps[path] = errors.Join(err, os.WriteFile(filepath.Join(applied[top].source, filepath.Base(path)), text, 0o600)), nil
			}
		case writable, replaced:
			steps[path] = []string{"--bind", cmp.Or(r.source, path), path}
		case frozen:
			steps[path] = []string{"--ro-bind", r.source, path}
		}
		if applied[path] = r; outer == writable && r.access != writable {
			pins[top] = append(pins[top], path)
		}
	}
	var links []string
	for _, path := range slices.Sorted(maps.Keys(m.links)) {
		top := above(applied, path)
		_, taken := steps[path]
		if outer := applied[top].access; outer == private && !taken {
			links = append(links, "--symlink", m.links[path], path)
		} else if outer == writable && m.rules[realPath(path)].access == protected {
			// A link takes no mount, so it can only be put back.
			l.watched, pins[top] = append(l.watched, watched{path: path, link: m.links[path], protected: true}), append(pins[top], path)
		}
	}
	l.args = []string{"--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"}
	for _, path := range slices.Sorted(maps.Keys(steps)) {
		l.args = slices.Concat(l.args, steps[path], pin(path, pins[path]))
	}
	l.args = slices.Concat(l.args, links, last)
	return l, err
}

// pin keeps the directories between top and each path from being renamed, which would take a rule's mount along and leave its place free.
// A mount point cannot be renamed. Mounting top once more covers them, so that files can still be moved between them.
func pin(top string, paths []string) (args []string) {
	between := map[string]bool{}
	for _, path := range paths {
		for dir := filepath.Dir(path); dir != top; dir = filepath.Dir(dir) {
			if _, err := os.Lstat(dir); !errors.Is(err, fs.ErrNotExist) {
				between[dir] = true
			}
		}
	}
	if len(between) == 0 {
		return nil
	}
	for _, dir := range append(slices.Sorted(maps.Keys(between)), top) {
		args = append(args, "--bind", dir, dir)
	}
	return args
}
