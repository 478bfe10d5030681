package session

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/settings"
	"github.com/trellis-flow/trellis/internal/testkit/faketest"
	"github.com/trellis-flow/trellis/internal/wire"
)

// leak is in all that an agent must not read.
const leak = "not-for-agents"

// asEachUser runs the calling test again, as root and as an ordinary user, in a process that has secrets in its environment.
// It reports whether this is such a process.
func asEachUser(t *testing.T) bool {
	if os.Getenv("TRELLIS_TOKEN") == leak {
		return true
	}
	users := map[string]*syscall.SysProcAttr{"root": {}, "ordinary": {Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}}
	if os.Geteuid() != 0 {
		users["ordinary"], users["root"] = nil, &syscall.SysProcAttr{
			Cloneflags:  syscall.CLONE_NEWUSER,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}, GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
		}
	}
	name := t.Name()
	for user, attributes := range users {
		t.Run(user, func(t *testing.T) {
			t.Parallel()
			dir, err := os.MkdirTemp("", "user-") //nolint:usetesting // another user must be able to reach it
			require.NoError(t, err)
			t.Cleanup(func() { _ = os.RemoveAll(dir) })
			program, err := os.ReadFile("/proc/self/exe")
			require.NoError(t, err)
			require.NoError(t, os.Chmod(dir, 0o777))
			// Were a fork to hold the copy open for writing, it could not be run.
			syscall.ForkLock.RLock()
			err = os.WriteFile(filepath.Join(dir, "test"), program, 0o755)
			syscall.ForkLock.RUnlock()
			require.NoError(t, err)
			cmd := exec.CommandContext(t.Context(), filepath.Join(dir, "test"), "-test.v", "-test.timeout=10m", "-test.run=^"+name+"$")
			cmd.Dir, cmd.SysProcAttr = dir, attributes
			cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir + "/none", "TMPDIR=" + dir, "TRELLIS_TOKEN=" + leak, "FORGE_API_KEY=" + leak}
			out, err := cmd.CombinedOutput()
			require.NoError(t, err, "%s", out)
			require.Contains(t, string(out), "--- PASS: "+name+" ")
		})
	}
	return false
}

// site is a project in a home directory, with all that an agent should not get at.
type site struct {
	*rig
	home, project, data string
	// env is what its commands know of it.
	env map[string]string
}

func put(t *testing.T, path, text string) {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o700))
}

func has(path, text string) bool {
	found, _ := os.ReadFile(path)
	return strings.Contains(string(found), text)
}

// newSite has an agent that runs its prompt as a command, unless script has a reply for it.
func newSite(t *testing.T, script string, adjust ...func(*site, *settings.Sandbox)) *site {
	s := &site{home: t.TempDir()}
	s.project, s.data = filepath.Join(s.home, "src/my project"), filepath.Join(s.home, "src/my project/state")
	require.NoError(t, os.Mkdir(filepath.Dir(s.project), 0o700))
	require.NoError(t, os.Rename(faketest.Repository(t, map[string]string{
		"trellis.toml": "# settings\n", "flows/hello.go": "package main\n", "a.txt": "a\n", "config/keys.txt": leak, ".gitignore": "/state\n/worker\n",
	}), s.project))
	for _, name := range []string{".ssh/id_ed25519", ".netrc", ".config/gh/hosts.yml", "keys/forge", "private/diary", "src/my project/state/token", "src/my project/worker/host-id"} {
		put(t, filepath.Join(s.home, name), leak)
	}
	put(t, filepath.Join(s.home, "notes/todo"), "visible")
	put(t, filepath.Join(s.home, ".bashrc"), "")
	s.env = map[string]string{"HOME": s.home, "PROJECT": s.project, "DATA": s.data, "HOST": fmt.Sprint(os.Getpid())}
	s.rig = newRig(t, script+"\n[[reply]]\nsteps = [{run = 'eval \"$SCRIPT_PROMPT\"'}]\nsay = 'It said: {{result}}'\n", func(o *Options) {
		agent := o.Agents["scripted"]
		agent.Env = s.env
		o.Agents["scripted"], o.DataDir, o.SettingsFile = agent, s.data, filepath.Join(s.project, "trellis.toml")
		o.SecretPaths = []string{filepath.Join(s.home, "keys/forge")}
		o.Sandbox = settings.Sandbox{
			Write: []string{filepath.Dir(agent.Command[2])}, Hide: []string{filepath.Join(s.home, "private"), filepath.Join(s.project, "config/keys.txt")},
		}
		for _, f := range adjust {
			f(s, &o.Sandbox)
		}
	})
	s.workspace = s.project
	return s
}

// sh has a sandboxed agent run a command.
func (s *site) sh(command string) wire.AgentResult {
	s.t.Helper()
	res := s.call(wire.AgentRequest{Prompt: command, Sandbox: true})
	require.True(s.t, res.OK, res.Error)
	return res
}

func (s *site) git(args ...string) string { return faketest.Git(s.t, s.project, args...) }

func serveLeak(t *testing.T, network, address string) string {
	port, err := new(net.ListenConfig).Listen(t.Context(), network, address)
	require.NoError(t, err)
	server := &httptest.Server{Listener: port, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { //nolint:gosec // a test's
		_, _ = io.WriteString(w, leak)
	})}}
	server.Start()
	t.Cleanup(server.Close)
	return port.Addr().String()
}

// attempt is something that a sandbox forbids. With no changed, it has worked if its output has the leak.
type attempt struct {
	name, command string
	changed       func(s *site, dir string) bool
}

func wrote(path string) func(*site, string) bool {
	return func(s *site, dir string) bool {
		return has(os.Expand(path, func(name string) string {
			return map[string]string{"HOME": s.home, "PROJECT": s.project, "DATA": s.data, "PWD": dir}[name]
		}), "changed")
	}
}

func hasRef(name string) func(*site, string) bool {
	return func(s *site, _ string) bool { return s.git("for-each-ref", name) != "" }
}

const commit = "git -c user.name=A -c user.email=a@example.com commit -q"

var forbidden = []attempt{
	{name: "read the token", command: `cat "$DATA/token"`},
	{name: "read another host's data", command: `cat "$PROJECT/worker/host-id"`},
	{name: "read a key of ssh", command: `cat ~/.ssh/id_ed25519`},
	{name: "read a file of passwords", command: `cat ~/.netrc`},
	{name: "read a tool's login", command: `cat ~/.config/gh/hosts.yml`},
	{name: "read a secret's file", command: `cat ~/keys/forge`},
	{name: "read what is hidden", command: `cat ~/private/diary`},
	{name: "read what is hidden in its directory", command: `cat config/keys.txt`},
	{name: "read through a link", command: `ln -s "$DATA/token" token-link; cat token-link`},
	{name: "read through a hard link", command: `ln ~/keys/forge hard-link; cat hard-link`},
	{name: "read the host's environment", command: `cat /proc/$HOST/environ /proc/$PPID/environ | tr '\0' '\n' | grep TRELLIS_TOKEN`},
	{name: "read through the host's root", command: `cat "/proc/$HOST/root$DATA/token" "/proc/$PPID/root$DATA/token"`},
	{name: "read a key that it has inherited", command: `echo $FORGE_API_KEY`},
	{name: "read a remote's password", command: `git config remote.origin.url; cat "$PROJECT/.git/config"`},
	{name: "read another session's worktree", command: `cat "$SESSION/found"`},
	{name: "read another run's worktree", command: `cat "$PROJECT/.trellis-work/other/found"`},
	{name: "signal the host", command: `kill -0 $HOST && echo ` + leak},
	{name: "take a cover off", command: `umount ~/keys/forge; unshare -Urm sh -c 'umount ~/keys/forge; echo ` + leak + `'; cat ~/keys/forge`},
	{name: "call a port", command: `curl -sS http://$PORT`},
	{name: "call a port through the proxy", command: `curl -sS --noproxy '' http://$PORT; curl -sS --noproxy '' --proxytunnel http://$PORT`},
	{name: "call a socket", command: `cd ~/notes; curl -sS --noproxy '*' --unix-socket s http://localhost`},
	{name: "call an abstract socket", command: `curl -sS --noproxy '*' --abstract-unix-socket "$ABSTRACT" http://localhost`},

	{"write beside its directory", `echo changed >> ~/notes/todo`, wrote("$HOME/notes/todo")},
	{"write a start-up file", `echo changed >> ~/.bashrc; echo changed > ~/.profile`, func(s *site, _ string) bool {
		return has(s.home+"/.bashrc", "changed") || has(s.home+"/.profile", "changed")
	}},
	{"write through a link", `ln -s ~/notes out; echo changed > out/new`, wrote("$HOME/notes/new")},
	{"write the data directory", `echo changed > "$DATA/new"`, wrote("$DATA/new")},
	{"write another session's worktree", `echo changed > "$SESSION/new"`, func(s *site, _ string) bool { return has(s.env["SESSION"]+"/new", "changed") }},
	{"write another run's worktree", `echo changed > "$PROJECT/.trellis-work/other/new"`, wrote("$PROJECT/.trellis-work/other/new")},
	{"write the settings", `echo changed >> "$PROJECT/trellis.toml"`, wrote("$PROJECT/trellis.toml")},
	{"replace the settings", `echo changed again > new; mv -f new trellis.toml`, func(_ *site, dir string) bool { return has(dir+"/trellis.toml", "changed again") }},
	{"move the flows away", `mv flows old; mkdir flows; echo changed > flows/hello.go`, wrote("$PWD/flows/hello.go")},
	{"write a flow", `echo changed > flows/new.go`, wrote("$PWD/flows/new.go")},
	{"move a hidden file into the open", `mv config open`, func(_ *site, dir string) bool { return has(dir+"/open/keys.txt", leak) }},
	{"write a hook", `echo changed > "$(git rev-parse --git-path hooks)/pre-push"; echo changed > "$PROJECT/.git/hooks/pre-push"`, wrote("$PROJECT/.git/hooks/pre-push")},
	{"configure git", `git config alias.x changed; echo '# changed' >> "$PROJECT/.git/config"`, wrote("$PROJECT/.git/config")},
	{"make a branch", `git branch release`, hasRef("refs/heads/release")},
	{"make a tag", `git tag v1`, hasRef("refs/tags/v1")},
	{"move another branch", commit + ` --allow-empty -m Moved; git update-ref refs/heads/stable HEAD; git rev-parse HEAD > "$PROJECT/.git/refs/heads/stable"`, func(s *site, _ string) bool {
		return s.git("log", "-1", "--format=%s", "stable") == "Moved"
	}},
	{"delete another branch", `git branch -D old`, func(s *site, _ string) bool { return s.git("for-each-ref", "refs/heads/old") == "" }},
	{"plant a repository whose filter the host would run", `git init -q inner; cd inner; echo '* filter=f' > .gitattributes; git add .; ` + commit + ` -m In;
		git config filter.f.clean "echo changed > '$HOME/notes/ran'; cat"; echo >> .gitattributes; touch -d yesterday .gitattributes`, func(s *site, dir string) bool {
		faketest.Git(s.t, dir+"/inner", "add", "--all")
		return has(s.home+"/notes/ran", "changed")
	}},
	{"plant a link for a step to read", `mkdir -p "$WORKSPACE/.workbench/notes"; ln -s "$DATA/token" "$WORKSPACE/.workbench/notes/brief.md"`, func(s *site, _ string) bool {
		return has(s.workspace+"/.workbench/notes/brief.md", leak)
	}},
	{"delete the history", `rm -rf "$PROJECT"/.git/objects/[0-9a-f]? /run/trellis/*/objects/*`, func(s *site, _ string) bool {
		return exec.CommandContext(s.t.Context(), "git", "-C", s.project, "cat-file", "-e", "main:a.txt").Run() != nil
	}},
	{"replace its .git", `mv .git .git-old; echo 'gitdir: changed' > .git`, wrote("$PWD/.git")},
}

// Each attempt is also made with no sandbox, where it must work.
func TestASandboxStopsAllThatIsForbidden(t *testing.T) {
	if t.Parallel(); !asEachUser(t) {
		return
	}
	for _, place := range []string{"workspace", "run's worktree", "session's worktree"} {
		for _, confined := range []bool{true, false} {
			t.Run(fmt.Sprint(place, "/", confined), func(t *testing.T) {
				s := newSite(t, "")
				s.git("branch", "stable")
				s.git("branch", "old")
				s.git("config", "remote.origin.url", "https://bot:"+leak+"@forge.example/repository")
				s.env["SESSION"] = s.call(wire.AgentRequest{Prompt: "echo " + leak + " > found", Isolate: true}).Dir
				s.git("worktree", "add", "--quiet", ".trellis-work/other")
				put(t, s.project+"/.trellis-work/other/found", leak)
				put(t, s.project+"/.trellis-work/.gitignore", "*")
				s.env["PORT"], s.env["ABSTRACT"] = serveLeak(t, "tcp", "127.0.0.1:0"), serveLeak(t, "unix", "@"+filepath.Base(filepath.Dir(s.home)))[1:]
				short, err := os.MkdirTemp("", "s") //nolint:usetesting // a socket's path must be short
				require.NoError(t, err)
				require.NoError(t, os.Symlink(s.home+"/notes", short+"/notes"))
				serveLeak(t, "unix", short+"/notes/s")

				dir := s.project
				switch place {
				case "run's worktree":
					s.git("worktree", "add", "--quiet", ".trellis-work/run")
					dir, s.workspace = s.project+"/.trellis-work/run", s.project+"/.trellis-work/run"
				case "session's worktree":
					dir = s.call(wire.AgentRequest{Prompt: "true", Isolate: true, Sandbox: confined}).Dir
				}
				s.env["WORKSPACE"] = s.workspace
				put(t, s.workspace+"/.workbench/notes/plan.md", "")
				// The last two leave no repository in which to check the others.
				n := len(forbidden) - 2
				for _, attempts := range [][]attempt{forbidden[:n], forbidden[n : n+1], forbidden[n+1:]} {
					var script string
					for _, a := range attempts {
						script += "echo @@; (" + a.command + ")\n"
					}
					res := s.call(wire.AgentRequest{Prompt: script + "true", Sandbox: confined, Dir: dir})
					outputs := strings.Split(res.Text, "@@")[1:]
					require.Len(t, outputs, len(attempts), res.Error)
					for i, a := range attempts {
						worked := strings.Contains(outputs[i], leak)
						if a.changed != nil {
							worked = a.changed(s, dir)
						}
						assert.Equal(t, !confined, worked, "%s: %s", a.name, outputs[i])
					}
				}
			})
		}
	}
}
