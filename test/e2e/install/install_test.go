//go:build e2e

package install

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/datadir"
	"github.com/trellis-flow/trellis/internal/testkit/hosttest"
	"github.com/trellis-flow/trellis/internal/testkit/temporaltest"
)

const commit = "git init -q && git add . && git -c user.name=Test -c user.email=test@example.com -c commit.gpgsign=false commit -qm Start"

func TestFromAnArchive(t *testing.T) {
	u, checkout := newUser(t), clone(t)
	u.with(checkout, os.Environ()).sh(`VERSION=v1.2.3 PLATFORMS=$2 deploy/dist.sh && cd dist && shasum -a 256 -c SHA256SUMS &&
		tar -xzf trellis_v1.2.3_*.tar.gz && test -f trellis_*/docs/install.md && install trellis_*/trellis "$1"`, u.bin, runtime.GOOS+"/"+runtime.GOARCH)
	require.NoError(t, os.RemoveAll(checkout))

	assert.Equal(t, "trellis version v1.2.3", u.sh("trellis version"))
	u.startsAProject()
	u.servesWithoutGo()
}

func TestFromGoInstall(t *testing.T) {
	u, checkout := newUser(t), clone(t)
	// The flag is Go's default, which this machine's GOFLAGS might override.
	revision := u.with(checkout, os.Environ()).sh(`GOBIN=$1 go install -buildvcs=auto ./cmd/trellis && git rev-parse --short=12 HEAD`, u.bin)
	require.NoError(t, os.RemoveAll(checkout))

	assert.Contains(t, u.sh("trellis version"), revision)
	u.startsAProject()
	u.sharesTheProject()
}

func (u user) startsAProject() {
	assert.Equal(u.t, `"Hello, world!"`, u.sh("trellis init >&2 && trellis run hello"))
	assert.Equal(u.t, `"Hello, Ada!"`, u.sh(`echo Ada | trellis run flows/hello.go '{"ask": true}'`))
	assert.Contains(u.t, u.sh("go vet ./... && go test ./..."), "ok")
}

// A colleague clones the project, with other line endings, and has no Trellis at first.
func (u user) sharesTheProject() {
	assert.NotContains(u.t, u.sh(commit+" && git ls-files"), ".trellis/")
	colleague := u.with(u.t.TempDir(), u.env)
	colleague.sh(`git clone -q -c core.autocrlf=true "$1" .`, u.dir)
	assert.Contains(u.t, colleague.sh("go test ./..."), "ok")
	assert.Contains(u.t, colleague.sh("trellis init --upgrade && test -f third_party/trellis/docs/reference.md"), "up to date")

	// An editor finds its packages in this way.
	assert.Contains(u.t, colleague.sh(`go list -m all >&2 && go list -test -deps -f '{{.Dir}}' ./...`), "/third_party/trellis/graph/graphtest\n")
	u.sh("go mod tidy && git diff --exit-code go.mod >&2")

	// In a module that exists, init leaves go.mod to the commands that it prints.
	module := u.with(u.t.TempDir(), u.env)
	_, next, _ := strings.Cut(module.sh("go mod init example.com/old && go mod edit -go=1.21 && trellis init"), "Next:")
	next, _, _ = strings.Cut(next, "\n\n")
	assert.Contains(u.t, module.sh("set -e"+next), "ok  \texample.com/old/flows")
}

func (u user) servesWithoutGo() {
	t := u.t
	server := u.with(t.TempDir(), []string{"HOME=" + t.TempDir(), "PATH=" + u.bin})
	other := map[string]string{"amd64": "arm64", "arm64": "amd64"}[runtime.GOARCH]
	u.sh(`trellis build flows/hello.go -o "$1/hello" && trellis build flows/hello.go -o "$1/other" --platform "$2"`, server.dir, runtime.GOOS+"/"+other)
	require.NoError(t, os.RemoveAll(u.dir))
	assert.Contains(t, server.sh("! command -v go && ! trellis check ./other 2>&1"), "trellis build --platform "+runtime.GOOS+"/"+runtime.GOARCH)

	serve := server.command("exec trellis serve ./hello --listen 127.0.0.1:0")
	serve.Stderr = t.Output()
	require.NoError(t, serve.Start())
	client := new(hosttest.Client).For(t)
	client.Until("the host serves", func() bool {
		contact, err := datadir.Find(filepath.Join(server.dir, ".trellis"))
		client.API = apiclient.New(contact.URL, contact.Token)
		return err == nil
	})
	assert.Equal(t, `"Hello, Grace!"`, client.Output(client.Submit("hello", map[string]any{"names": []string{"Grace"}})))
	require.NoError(t, serve.Process.Signal(syscall.SIGTERM))
	require.NoError(t, serve.Wait())
}

// user is a shell in an empty directory, with an empty home. Its bin holds the Temporal CLI.
type user struct {
	t        *testing.T
	dir, bin string
	env      []string
}

func newUser(t *testing.T) user {
	u := user{t: t, dir: t.TempDir(), bin: t.TempDir(), env: os.Environ()}
	require.NoError(t, os.Symlink(temporaltest.CLIPath(t), filepath.Join(u.bin, "temporal")))
	u.with(hosttest.Root(), u.env).sh("go mod download github.com/google/jsonschema-go github.com/google/go-cmp")
	goroot, modules, _ := strings.Cut(u.with(hosttest.Root(), u.env).sh("go env GOROOT GOMODCACHE"), "\n")
	u.env = []string{
		"HOME=" + t.TempDir(), "PATH=" + u.bin + ":" + goroot + "/bin:/usr/bin:/bin",
		// This machine's module cache stands in for the proxy.
		"GOPROXY=file://" + modules + "/cache/download", "GOSUMDB=off", "GOFLAGS=-modcacherw",
	}
	return u
}

// clone returns a clone of a repository that holds the checkout as it is, with what is not yet committed.
func clone(t *testing.T) string {
	origin, checkout := t.TempDir(), t.TempDir()
	user{t: t, dir: hosttest.Root(), env: os.Environ()}.sh(`git ls-files -co --exclude-standard |
		while read -r f; do [ ! -e "$f" ] || echo "$f"; done | tar -cf - -T - | tar -xf - -C "$1" &&
		cd "$1" && `+commit+` && git clone -q "file://$1" "$2"`, origin, checkout)
	require.NoError(t, os.RemoveAll(origin))
	return checkout
}

func (u user) with(dir string, env []string) user {
	u.dir, u.env = dir, env
	return u
}

func (u user) command(script string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(u.t.Context(), "/bin/sh", append([]string{"-c", script, "sh"}, args...)...)
	cmd.Dir, cmd.Env = u.dir, u.env
	return cmd
}

// sh returns what a script prints, which must succeed.
func (u user) sh(script string, args ...string) string {
	u.t.Helper()
	cmd := u.command(script, args...)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	require.NoError(u.t, err, "%s\n%s%s", script, out, &stderr)
	return strings.TrimSpace(string(out))
}
