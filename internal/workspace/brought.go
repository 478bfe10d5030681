package workspace

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/trellis-flow/trellis/internal/workspace/git"
)

// broughtFile is in a worktree's own git directory.
const broughtFile = "trellis-brought.json"

// brought has the files that copy and setup have put in a worktree, which are no one's work: each with its fingerprint,
// or with its stamp if it is an ignored file that setup made, of which there can be very many.
type brought map[string]string

// readBrought returns none if the record is lost, which can only keep a worktree.
func readBrought(gitDir string) brought {
	b := brought{}
	if raw, err := os.ReadFile(filepath.Join(gitDir, broughtFile)); err == nil && json.Unmarshal(raw, &b) != nil {
		return brought{}
	}
	return b
}

func (b brought) write(gitDir string) error {
	raw, err := json.Marshal(b)
	if err != nil {
		return err
	}
	return renameio.WriteFile(filepath.Join(gitDir, broughtFile), raw, 0o666)
}

// covers reports whether a file in the checkout top is as it was brought.
func (b brought) covers(top, name string) bool {
	if strings.HasPrefix(b[name], stampMark) {
		return b[name] == stamp(filepath.Join(top, name))
	}
	return b[name] != "" && b[name] == fingerprint(filepath.Join(top, name))
}

// recordIgnored records the ignored files that a new checkout has.
func recordIgnored(ctx context.Context, top, gitDir string) error {
	codes, err := status(ctx, top)
	b := brought{}
	for name, code := range codes {
		if code == ignoredCode {
			b[name] = stamp(filepath.Join(top, name))
		}
	}
	return cmp.Or(err, b.write(gitDir))
}

// untouched returns the files that git would commit, though they are as they were brought.
func (b brought) untouched(ctx context.Context, top string) (names []string, _ error) {
	if len(b) == 0 {
		return nil, nil
	}
	lines, err := git.List(ctx, top, "--no-optional-locks", "status", "--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules=all")
	for _, line := range lines {
		if name := line[3:]; b.covers(top, name) && !strings.HasPrefix(b[name], stampMark) {
			names = append(names, name)
		}
	}
	return names, err
}

const stampMark = "stamp "

// stamp stands for a file's size and the time when it was last written.
func stamp(path string) string {
	info, err := os.Lstat(path)
	if err != nil {
		return ""
	}
	return fmt.Sprint(stampMark, info.Size(), info.ModTime().UnixNano())
}

// fingerprint stands for the content of a file, the target of a link, or the absence of both. It is "" for anything else.
func fingerprint(path string) string {
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return "absent"
	}
	if target, err := os.Readlink(path); err == nil {
		return "link to " + target
	}
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	f, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer f.Close()
	sum := sha256.New()
	if _, err := io.Copy(sum, f); err != nil {
		return ""
	}
	return fmt.Sprintf("%x", sum.Sum(nil))
}

// The codes of git status for a file that it does not track.
const ignoredCode, untrackedCode = "!!", "??"

// status returns the code of each file in the checkout dir that is not as in HEAD, leaving aside what is in its submodules.
func status(ctx context.Context, dir string) (map[string]string, error) {
	lines, err := git.List(ctx, dir, "--no-optional-locks", "status", "--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignored", "--ignore-submodules=all")
	codes := make(map[string]string, len(lines))
	for _, line := range lines {
		codes[line[3:]] = line[:2]
	}
	return codes, err
}
