//go:build e2e

package e2e

import (
	"context"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// trellis go asks, is judged not_yet, fixes and passes.
func TestGo(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		submit := func(value object) []move { return []move{r.own("submit", object{"value": value}), say("Submitted.")} }
		round := func(text string) []move {
			return slices.Concat(
				submit(object{"report": "Under way.", "assignments": []object{{"name": "writer", "brief": "Write " + text}}}),
				[]move{r.write(r.path(text+".txt"), text), say("Wrote " + text)},
				submit(object{"report": "It says " + text, "assignments": []object{}}))
		}
		// Git ignores the workbench, and a judge must be able to read there all the same.
		save(t, r.path(".workbench/artifacts/test.log"), "Tests\nThe aardvark passed.\n")
		save(t, r.path(".geminiignore"), "!.workbench/**\n") // as the manual advises
		var look []move
		if r.read != nil {
			look = []move{r.read(r.path(".workbench/artifacts/test.log"))}
		}
		r.api.play(slices.Concat(
			[]move{r.own("ask", object{"question": "Which language?"}), say("Waiting.")},
			submit(object{"goal": "Greet in French.", "acceptance": "- A file greets.", "boundaries": "- None.", "unknowns": "- None."}),
			submit(object{"checks": []string{"A file greets in French."}}),
			round("hello"),
			submit(object{"verdict": "not_yet", "reason": "Close.", "failed": []object{{"check": "A file greets in French.", "evidence": "It is English."}}}),
			round("bonjour"),
			look, submit(object{"verdict": "achieved", "reason": "It does."}),
		)...)

		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
		defer cancel()
		cmd := exec.CommandContext(ctx, os.Getenv("E2E_TRELLIS"), "go", "Write a greeting", "-w", r.workspace, "--permissions", "allow")
		var progress strings.Builder
		cmd.Dir, cmd.Stdin, cmd.Stderr, cmd.WaitDelay = r.project("30s"), strings.NewReader("French\n"), &progress, time.Minute
		cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
		out, err := cmd.Output()
		require.NoError(t, err, progress.String())
		require.Equal(t, "It says bonjour\n", string(out))
		require.FileExists(t, r.path("bonjour.txt"))

		heard := func(texts ...string) bool {
			return slices.ContainsFunc(r.api.seen(), func(body string) bool {
				return !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(body, text) })
			})
		}
		require.True(t, heard("Write a greeting", "The person answered: French"))
		require.True(t, heard("Have this work done", "Wrote hello", "It is English."), "the verdict goes into the coordinator's session")
		require.False(t, strings.Contains(r.api.last(), "It is English."), "the second judge starts afresh")
		require.Equal(t, r.read != nil, strings.Contains(r.api.last(), "The aardvark passed."), progress.String())
	})
}
