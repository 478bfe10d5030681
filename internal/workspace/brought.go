package workspace

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/trellis-flow/trellis/internal/workspace/git"
)

// broughtFile is in a worktree's own git directory.
const broughtFile = "trellis-brought.json"

// brought has the files that copy and setup have put in a worktree, which are no one's work: each with its fingerprint,
// or with anyContent if it is an ignored file that setup made.
type brought map[string]string

const anyContent = "*"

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
	return b[name] == anyContent || b[name] != "" && b[name] == fingerprint(filepath.Join(top, name))
}

// fingerprint stands for the content of a file or the target of a link. It is "" for anything else.
func fingerprint(path string) string {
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
