package settings

import (
	"net"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Sandbox is the [sandbox] table.
type Sandbox struct {
	// Always confines every agent, whatever its spec says.
	Always bool
	// These are absolute paths. Workspaces are the directories in which, under Always, any operator may start a run: the project's is one.
	Read, Write, Hide, Workspaces []string
	// Env has patterns for the host's variables that agents get although they look like credentials.
	Env []string
	// Hosts are each NAME, *.NAME or either with :PORT, in lower case.
	Hosts []string
}

func (s *Sandbox) fields(base string) fields {
	return fields{
		"always": boolean(&s.Always), "hosts": hostPatterns(&s.Hosts), "env": list(&s.Env),
		"read": paths(&s.Read, base), "write": paths(&s.Write, base), "hide": paths(&s.Hide, base), "workspaces": paths(&s.Workspaces, base),
	}
}

// Opens reports whether someone who is no admin may start a run in dir.
func (s *Sandbox) Opens(dir string) bool {
	dir, _ = filepath.Abs(dir)          // what cannot be resolved
	dir, _ = filepath.EvalSymlinks(dir) // is inside nothing
	return !s.Always || slices.ContainsFunc(s.Workspaces, func(open string) bool {
		open, _ = filepath.EvalSymlinks(open)
		rel, err := filepath.Rel(open, dir)
		return filepath.IsAbs(open) && err == nil && filepath.IsLocal(rel)
	})
}

// SecretPaths returns the files and directories that only the host may read.
func (s *Settings) SecretPaths() []string {
	all := []string{s.Data, s.Blobs}
	for _, row := range s.secretRows {
		all = append(all, row.file)
	}
	return slices.DeleteFunc(all, func(path string) bool { return !filepath.IsAbs(path) })
}

func paths(into *[]string, base string) field {
	return func(value any) error {
		if err := list(into)(value); err != nil {
			return err
		}
		for i, path := range *into {
			if strings.ContainsAny(path, "*?") {
				return mustBe(path, "paths of files or directories, with no wildcard")
			}
			if err := directory(&(*into)[i], base)(path); err != nil {
				return err
			}
		}
		return nil
	}
}

var hostName = regexp.MustCompile(`^(\*\.)?[a-z0-9_-]+(\.[a-z0-9_-]+)*$`)

func hostPatterns(into *[]string) field {
	return func(value any) error {
		if err := list(into)(value); err != nil {
			return err
		}
		for i, written := range *into {
			(*into)[i] = strings.ToLower(written)
			name, port, err := net.SplitHostPort((*into)[i])
			if err != nil {
				name, port = (*into)[i], "443"
			}
			if _, err := strconv.ParseUint(port, 10, 16); err != nil || !hostName.MatchString(name) && net.ParseIP(name) == nil {
				return mustBe(written, `hosts such as "proxy.golang.org", "*.npmjs.org" or "127.0.0.1:5432", with no scheme or path`)
			}
		}
		return nil
	}
}
