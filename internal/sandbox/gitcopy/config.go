package gitcopy

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/trellis-flow/trellis/internal/workspace/git"
)

// setting is one line of git's configuration. The first and last parts of its key are in lower case.
type setting struct{ scope, file, key, value string }

type config []setting

// readConfig returns the settings that apply in dir, or with options those that git config then lists.
func readConfig(ctx context.Context, dir string, options ...string) (c config, _ error) {
	out, err := git.Run(ctx, dir, slices.Concat([]string{"config"}, options, []string{"--list", "-z", "--show-scope", "--show-origin"})...)
	for f := strings.Split(out, "\x00"); len(f) >= 3; f = f[3:] {
		key, value, hasValue := strings.Cut(f[2], "\n")
		if !hasValue {
			value = "true"
		}
		file, isFile := strings.CutPrefix(f[1], "file:")
		if !isFile {
			continue
		}
		if !filepath.IsAbs(file) {
			file = dir + "/" + file
		}
		c = append(c, setting{f[0], file, key, value})
	}
	return c, err
}

func (c config) value(key string) (last string) {
	for _, s := range c {
		if s.key == key {
			last = s.value
		}
	}
	return last
}

// files returns those that the settings come from, and those that they would include.
func (c config) files() (paths []string) {
	for _, s := range c {
		paths = append(paths, s.file)
		if included.MatchString(s.key) && filepath.IsLocal(strings.TrimLeft(s.value, "./")) && !filepath.IsAbs(s.value) && !strings.HasPrefix(s.value, "~") {
			paths = append(paths, filepath.Dir(s.file)+"/"+s.value)
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

var (
	included = regexp.MustCompile(`^include(if\..*)?\.path$`)
	// leftOut is what describes the original's layout, or may hold a credential.
	leftOut  = regexp.MustCompile(`^(extensions\..*|core\.(repositoryformatversion|bare|worktree|fsmonitor)|lfs\.storage|credential\..*|.*\.extraheader)$|://[^/]*@`)
	userinfo = regexp.MustCompile(`(https?://)[^/@]*@`)
)

// settings takes keys and their values by turns.
func settings(pairs ...string) (c config) {
	for pair := range slices.Chunk(pairs, 2) {
		c = append(c, setting{key: pair[0], value: pair[1]})
	}
	return c
}

func formatOf(objectFormat string) config {
	if objectFormat == "sha1" {
		return settings("core.repositoryformatversion", "0")
	}
	return settings("core.repositoryformatversion", "1", "extensions.objectformat", objectFormat)
}

// forCopy returns the text of a copy's configuration. Nothing is signed there, since the keys are hidden, as the file with the user's name may be.
func (c config) forCopy(r record, more config) string {
	own := slices.Concat(formatOf(r.Format), more, settings(
		"core.hookspath", cmp.Or(c.value("core.hookspath"), filepath.Join(r.Common, "hooks")),
		"user.name", cmp.Or(c.value("user.name"), "Trellis"), "user.email", cmp.Or(c.value("user.email"), "trellis@localhost"),
		"commit.gpgsign", "false", "tag.gpgsign", "false", "gc.auto", "0", "maintenance.auto", "false", "core.logallrefupdates", "true"))
	all := slices.Clone(own)
	for _, s := range c {
		if (s.scope == "local" || s.scope == "worktree") && !leftOut.MatchString(s.key) && !included.MatchString(s.key) && own.value(s.key) == "" {
			all = append(all, setting{key: s.key, value: userinfo.ReplaceAllString(s.value, "$1")})
		}
	}
	return all.String()
}

// String returns the settings as a file has them.
func (c config) String() string {
	var text strings.Builder
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace
	for _, s := range c {
		last := strings.LastIndexByte(s.key, '.')
		section, subsection, ok := strings.Cut(s.key[:max(0, last)], ".")
		if ok {
			section += ` "` + quote(subsection) + `"`
		}
		if section != "" {
			fmt.Fprintf(&text, "[%s]\n\t%s = \"%s\"\n", section, s.key[last+1:], quote(s.value))
		}
	}
	return text.String()
}
