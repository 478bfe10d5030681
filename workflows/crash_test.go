package workflows_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/trellis-flow/trellis/internal/testkit/hosttest"
	"github.com/trellis-flow/trellis/internal/view"
)

const crashScript = `
record = "seen.jsonl"

[[reply]]
match = "late session"
steps = [{ write = "mid-session", text = "" }, { wait = "go" }]
say = "L"

[[reply]]
agent = "late"
say = "L"

[[reply]]
agent = "early"
say = "E"
`

func must[T any](t *testing.T) func(T, error) T {
	return func(v T, err error) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// read returns "" for a file that is not there.
func read(elems ...string) string {
	text, _ := os.ReadFile(filepath.Join(elems...))
	return string(text)
}

func temporalOf(t *testing.T, host *hosttest.Process) int {
	t.Helper()
	for _, child := range must[[]*process.Process](t)((&process.Process{Pid: int32(host.PID())}).Children()) {
		if args, _ := child.CmdlineSlice(); slices.Contains(args, "start-dev") {
			return int(child.Pid)
		}
	}
	t.Fatal("the host has no Temporal server")
	return 0
}

// Each kill meets three runs: one in the middle of a body, one of a session and one of a question.
func TestRunsSurviveKill9(t *testing.T) {
	t.Parallel()
	for victim, kill := range map[string]func(*testing.T, *hosttest.Process){
		"host": func(_ *testing.T, host *hosttest.Process) {
			host.Signal(syscall.SIGKILL)
			host.Restart()
		},
		"flow program": func(t *testing.T, host *hosttest.Process) {
			check(t, syscall.Kill(must[int](t)(strconv.Atoi(read(host.Dir, "program.pid"))), syscall.SIGKILL))
		},
		"Temporal": func(t *testing.T, host *hosttest.Process) {
			check(t, syscall.Kill(temporalOf(t, host), syscall.SIGKILL))
			host.Until("Temporal is back", func() bool {
				_, err := host.API.Ready(t.Context())
				return err == nil && strings.Contains(host.HostLog(), "Temporal is back")
			})
		},
	} {
		t.Run(victim, func(t *testing.T) {
			t.Parallel()
			survive(t, kill)
		})
	}
}

func survive(t *testing.T, kill func(*testing.T, *hosttest.Process)) {
	dir := t.TempDir()
	settings := "heartbeat = \"8s\"\n" + hosttest.ScriptedAgent(t, dir, crashScript)
	check(t, os.WriteFile(filepath.Join(dir, "trellis.toml"), []byte(settings), 0o600))
	host := hosttest.Spawn(t, dir, filepath.Join(hosttest.Root(), "workflows", "testdata", "crash")+":Workflow")

	runs := map[string]string{}
	for _, moment := range []string{"finished", "body", "session", "question"} {
		runs[moment] = host.Submit("crash", moment)
	}
	for moment, id := range runs {
		host.Answer(host.Questions(id, 1)[0], moment)
	}
	host.Answer(host.Questions(runs["finished"], 1)[0], "yes")
	host.Output(runs["finished"])
	open := host.Questions(runs["question"], 1)[0]
	host.Until("a body and a session stand still", func() bool {
		_, err := os.Stat(filepath.Join(dir, "mid-session"))
		return err == nil && strings.Contains(read(dir, runs["body"]+".diary"), "standing")
	})

	kill(t, host)
	check(t, os.WriteFile(filepath.Join(dir, "go"), nil, 0o600))

	host.Answer(open, "yes")
	for _, moment := range []string{"body", "session"} {
		q := host.Questions(runs[moment], 1)[0]
		if q.Prompt != "sure?" {
			t.Fatalf("killed mid-%s, the run asks %q again", moment, q.Prompt)
		}
		host.Answer(q, "yes")
	}
	for moment, id := range runs {
		if got, want := host.Output(id), fmt.Sprintf(`[%q,"E","L","yes"]`, moment); got != want {
			t.Errorf("mid-%s: output %s, want %s", moment, got, want)
		}
		for _, once := range []string{"first\n", "pass 1\n", "reset\n", "last\n"} {
			if diary := read(dir, id+".diary"); strings.Count(diary, once) != 1 {
				t.Errorf("mid-%s: %q should be in the diary once:\n%s", moment, once, diary)
			}
		}
		for _, prompt := range []string{"early ", "late "} {
			if n := strings.Count(read(dir, "seen.jsonl"), prompt+moment); n != 1 {
				t.Errorf("mid-%s: the agent got the prompt %q %d times", moment, prompt+moment, n)
			}
		}
		for _, task := range host.Tasks(id, view.TaskQuery{}) {
			if task.Attempt != 1 {
				t.Errorf("mid-%s: node %s took %d attempts", moment, task.Node, task.Attempt)
			}
		}
	}
	if list := must[view.RunList](t)(host.API.Runs(t.Context(), view.RunQuery{})); len(list.Runs) != len(runs) {
		t.Errorf("the list has %d runs, want %d", len(list.Runs), len(runs))
	}
	if !strings.Contains(host.HostLog(), "is no part of the protocol") {
		t.Error("what the body printed is not in the host's log")
	}
}
