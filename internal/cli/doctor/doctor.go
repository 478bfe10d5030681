// Package doctor checks what a host needs of its machine, and says how to mend what is missing.
package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"go/version"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/envconfig"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/datadir"
	"github.com/trellis-flow/trellis/internal/logging"
	"github.com/trellis-flow/trellis/internal/managed"
	"github.com/trellis-flow/trellis/internal/sandbox"
	"github.com/trellis-flow/trellis/internal/session"
	"github.com/trellis-flow/trellis/internal/settings"
)

// Status is how a check came out.
type Status string

// The outcomes of a check.
const (
	OK      Status = "ok"
	Warning Status = "warning"
	Failed  Status = "failed"
)

// Finding is the result of one check. Its Detail has the remedy, unless all is well.
type Finding struct {
	Check  string `json:"check"`
	Status Status `json:"status"`
	Detail string `json:"detail"`
}

const (
	minGo       = "go1.26"
	dialTimeout = 10 * time.Second
)

// warning is a lack that Trellis can do without.
type warning struct{ error }

// Examine makes every check, all at once. With no agents, it checks those that the settings name.
func Examine(ctx context.Context, set *settings.Settings, agents []string) []Finding {
	if len(agents) == 0 {
		agents = slices.Sorted(maps.Keys(set.Agents))
		if set.DefaultAgent != "" && !slices.Contains(agents, set.DefaultAgent) {
			agents = slices.Insert(agents, 0, set.DefaultAgent)
		}
	}
	var (
		findings []*Finding
		running  sync.WaitGroup
	)
	check := func(name string, do func() (string, error)) {
		f := &Finding{Check: name, Status: OK}
		findings = append(findings, f)
		running.Go(func() {
			var err error
			if f.Detail, err = do(); errors.As(err, new(warning)) {
				f.Status, f.Detail = Warning, err.Error()
			} else if err != nil {
				f.Status, f.Detail = Failed, set.Secrets.Mask(err.Error())
			}
		})
	}
	check("go", func() (string, error) { return checkGo(ctx) })
	check("git", func() (string, error) {
		return output(ctx, "install git, which checkpoints and worktrees need", "git", "--version")
	})
	check("temporal", func() (string, error) { return checkTemporal(ctx, set) })
	check("data", func() (string, error) { return set.Data, datadir.Check(set.Data) })
	check("sandbox", func() (string, error) { return checkSandbox(ctx, set) })
	for _, name := range agents {
		check("agent "+name, func() (string, error) { return checkAgent(ctx, set, name) })
	}
	if len(agents) == 0 {
		check("agents", func() (string, error) {
			return "", warning{errors.New("none is chosen; set default_agent in trellis.toml to one of " + strings.Join(session.Profiles(nil), ", "))}
		})
	}
	running.Wait()
	all := make([]Finding, len(findings))
	for i, f := range findings {
		all[i] = *f
	}
	return all
}

// output returns the first line that a program prints.
func output(ctx context.Context, remedy, program string, args ...string) (string, error) {
	out, err := exec.CommandContext(ctx, program, args...).Output()
	if err != nil {
		return "", fmt.Errorf("%w; %s", err, remedy)
	}
	line, _, _ := strings.Cut(strings.TrimSpace(string(out)), "\n")
	return line, nil
}

func checkGo(ctx context.Context) (string, error) {
	remedy := "to run workflows from source, put " + minGo + " or later on PATH"
	found, err := output(ctx, remedy, "go", "env", "GOVERSION")
	if release, _, _ := strings.Cut(found, " "); err == nil && version.IsValid(release) && version.Compare(release, minGo) < 0 {
		err = fmt.Errorf("this is %s; %s", found, remedy)
	}
	return found, err
}

// checkTemporal finds the server as a host would.
func checkTemporal(ctx context.Context, set *settings.Settings) (string, error) {
	options, err := envconfig.LoadDefaultClientOptions()
	if err != nil {
		return "", fmt.Errorf("reading Temporal's settings (TEMPORAL_* and temporal.toml): %w", err)
	}
	options.HostPort, options.Namespace = cmp.Or(set.Temporal, options.HostPort), cmp.Or(set.Namespace, options.Namespace, client.DefaultNamespace)
	if options.HostPort == "" {
		const remedy = "install it with Homebrew (temporal) or from conda-forge (temporalio-cli)"
		path, err := managed.LocateCLI(set.TemporalCLI)
		if err != nil {
			return "", err
		} else if _, err := os.Stat(path); err != nil {
			return "", warning{errors.New("there is no temporal command, so the first start builds one, which takes minutes; to save those, " + remedy)}
		}
		return output(ctx, remedy, path, "--version")
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	options.Logger = logging.Temporal(zerolog.Nop())
	namespace := managed.NamespaceOf(options)
	c, err := client.DialContext(ctx, options)
	if refusal := namespace.Refusal(err); refusal != nil {
		return "", refusal
	} else if err != nil {
		return "", fmt.Errorf("cannot reach %s: %w; start that server, or correct the setting temporal", options.HostPort, err)
	}
	defer c.Close()
	if short, err := namespace.Check(ctx, c); err != nil {
		return "", err
	} else if short != "" {
		return "", warning{errors.New(short)}
	}
	return options.HostPort + ", namespace " + options.Namespace, nil
}

func checkSandbox(ctx context.Context, set *settings.Settings) (string, error) {
	version, err := sandbox.Check(ctx)
	switch {
	case err != nil && !set.Sandbox.Always:
		return "", warning{fmt.Errorf("a call with Spec.Sandbox would fail: %w", err)}
	case set.Sandbox.Always:
		return version + ": every agent is confined", err
	}
	return version + ": one can be made, for a call with Spec.Sandbox, or for all with always = true under [sandbox]", nil
}

// checkAgent has a data directory of its own, so that it leaves a running host's alone.
func checkAgent(ctx context.Context, set *settings.Settings, name string) (string, error) {
	scratch, err := os.MkdirTemp("", "trellis-doctor-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(scratch)
	options := session.Configure(set)
	options.DataDir, options.Values, options.Log = scratch, blob.Values{Store: blob.Dir(scratch), Secrets: set.Secrets}, zerolog.Nop()
	runner, err := session.New(options)
	if err != nil {
		return "", err
	}
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	path, found, err := runner.Probe(ctx, name, dir)
	if found = cmp.Or(found, "no version given") + ", at " + path; err != nil && path != "" {
		err = fmt.Errorf("%s: %w", found, err)
	}
	return found + ": it starts, and asks for no login", err
}
