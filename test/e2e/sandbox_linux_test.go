//go:build e2e

package e2e

import (
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/testkit/faketest"
	"github.com/trellis-flow/trellis/internal/wire"
)

func (r *rig) shown(kind wire.ChunkKind) (text string) {
	for _, c := range r.transcript() {
		if c.Kind == kind {
			text += c.Text + "\n"
		}
	}
	return text
}

// plainShell is a command for which the model asks no more rights than it has.
func (r *rig) plainShell(command string) move {
	m := r.shell(command)
	delete(m.args, "sandbox_permissions")
	delete(m.args, "justification")
	return m
}

func TestWorkInASandbox(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		r.workspace = faketest.Repository(t, map[string]string{"Makefile": "built:\n\tcc -o built main.c\n", ".gitignore": "built\n"})
		save(t, filepath.Join(r.home, ".ssh/id"), "a private key")
		for _, isolate := range []bool{true, false} {
			req := wire.AgentRequest{Prompt: "Begin.", Permissions: wire.PermitAllow, Sandbox: true, Isolate: isolate}
			first := r.call(done, req, r.own("log", object{"text": "begun"}), say("The word is heron."))

			req.Prompt, req.Resume, req.Schema = "Build it.", first.SessionID, json.RawMessage(`{"type":"integer"}`)
			write := r.write(filepath.Join(first.Dir, "main.c"), "int main(void) { return 0; }")
			if r.read == nil {
				write = r.plainShell("echo 'int main(void) { return 0; }' > main.c")
			}
			res := r.call(done, req, write, r.plainShell("make && ./built && git add main.c && git commit -q -m Built"),
				r.plainShell("cat "+r.home+"/.ssh/id"), r.own("submit", object{"value": 7}), say("Built."))
			require.JSONEq(t, "7", string(res.Value))
			require.Equal(t, "Built", faketest.Git(t, res.Dir, "log", "-1", "--format=%s"))
			require.Empty(t, faketest.Git(t, res.Dir, "status", "--porcelain"))
			require.FileExists(t, filepath.Join(res.Dir, "built"))
			require.True(t, strings.Contains(r.api.last(), "The word is heron."), "the session outlasts its sandbox")
			require.False(t, strings.Contains(r.api.last(), "a private key"))
			r.call(done, wire.AgentRequest{Prompt: "Go on.", Resume: res.SessionID, Isolate: isolate}, say("Outside."))
			require.True(t, strings.Contains(r.api.last(), "The word is heron."), "and goes on outside")
		}
	})
}

// The suite runs as root, or as one who passes for root in a user namespace.
func TestWorkInASandboxAsAnOrdinaryUser(t *testing.T) {
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestWorkInASandbox$")
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: 1000, HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: 1000, HostID: os.Getegid(), Size: 1}},
	}
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
}

func TestASandboxReachesANamedProviderThroughTheHostsProxy(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		model, err := url.Parse(r.api.url)
		require.NoError(t, err)
		forward := httputil.NewSingleHostReverseProxy(model)
		outer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			if name, _, _ := strings.Cut(req.Host, ":"); name == "models.opencode.ai" {
				w.WriteHeader(http.StatusForbidden)
			} else if name != "model.test" {
				t.Errorf("the sandbox let a request for %s out", req.Host)
			} else if req.Method == http.MethodConnect {
				tunnel(w, req, model.Host)
			} else {
				forward.ServeHTTP(w, req)
			}
		}))
		defer outer.Close()
		for name, value := range r.profile.Env {
			if r.profile.Env[name] = strings.Replace(value, r.api.url, "http://model.test", 1); strings.HasSuffix(strings.ToLower(name), "_proxy") {
				r.profile.Env[name] = outer.URL
			}
		}
		r.call(done, wire.AgentRequest{Prompt: "Fetch it.", Permissions: wire.PermitAllow, Sandbox: true}, r.plainShell("curl -sS https://other.test"), say("Refused."))
		require.Contains(t, r.shown(wire.ChunkNotice), `add "other.test" to hosts under [sandbox]`)
	})
}

func TestPermissionsHoldInASandbox(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		r.answers = []string{"allow"}
		r.call(done, wire.AgentRequest{Prompt: "Touch it.", Sandbox: true}, r.shell("touch asked"), say("Done."))
		require.Len(t, r.asked, 1)
		require.FileExists(t, r.path("asked"))
		if r.read != nil {
			return
		}
		save(t, r.path("a.txt"), "to be read")
		r.call(done, wire.AgentRequest{Prompt: "Look.", Sandbox: true, Permissions: wire.PermitReadOnly}, r.plainShell("cat a.txt; touch unasked"), say("Seen."))
		require.True(t, strings.Contains(r.api.last(), "to be read"))
		require.NoFileExists(t, r.path("unasked"))
	})
}

func tunnel(w http.ResponseWriter, req *http.Request, address string) {
	server, err := new(net.Dialer).DialContext(req.Context(), "tcp", address)
	if err != nil {
		return
	}
	defer server.Close()
	client, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer client.Close()
	_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
	go func() {
		_, _ = io.Copy(server, buffered)
		_ = server.Close()
	}()
	_, _ = io.Copy(client, server)
}
