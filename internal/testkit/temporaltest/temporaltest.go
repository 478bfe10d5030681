// Package temporaltest gives each test a namespace of its own on a real Temporal server.
//
// A test binary starts one server, on first use. The server and its files go
// when the binary does, however that ends, so no TestMain is needed. The server is
// start-dev, or a Stack under test/postgres/run.sh.
package temporaltest

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/rs/zerolog"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/trellis-flow/trellis/internal/logging"
	"github.com/trellis-flow/trellis/internal/managed"
)

// Env is a fresh namespace that has the search attributes of runs.
type Env struct {
	Address   string
	Namespace string
}

type sharedServer struct {
	server interface{ Address() string }
	client client.Client
	// remove is kept because the server's files go when the collector takes it.
	remove func()
}

var (
	findCLI = sync.OnceValues(func() (string, error) {
		return managed.FindCLI(context.Background(), os.Getenv("TRELLIS_TEMPORAL_CLI"), os.Stderr)
	})
	plain      = sync.OnceValues(func() (*sharedServer, error) { return start(false) })
	scheduling = sync.OnceValues(func() (*sharedServer, error) { return start(true) })
)

func start(schedules bool) (*sharedServer, error) {
	cli, err := findCLI()
	if err != nil {
		return nil, err
	}
	s := &sharedServer{}
	var dir string
	if OnPostgres() {
		s.server, err = startStack(cli)
	} else if dir, s.remove, err = scratch(); err == nil {
		s.server, err = managed.Start(context.Background(), managed.Options{
			Dir: dir, CLI: cli, AnyPort: true, Scratch: true, Schedules: schedules, Log: zerolog.New(os.Stderr).Level(zerolog.WarnLevel),
		})
	}
	if err != nil {
		return nil, err
	}
	s.client, err = client.NewLazyClient(client.Options{HostPort: s.server.Address(), Logger: logging.Temporal(zerolog.Nop())})
	return s, err
}

// New returns a namespace that is ready for runs. Without a server the test fails; only -short skips it.
func New(tb testing.TB) *Env {
	tb.Helper()
	return newEnv(tb, plain)
}

// WithSchedules is New on a second server, on which schedules work.
func WithSchedules(tb testing.TB) *Env {
	tb.Helper()
	if OnPostgres() { // where they always do
		return New(tb)
	}
	return newEnv(tb, scheduling)
}

func newEnv(tb testing.TB, shared func() (*sharedServer, error)) *Env {
	tb.Helper()
	CLIPath(tb)
	s, err := shared()
	if err != nil {
		tb.Fatal(err)
	}
	env := &Env{Address: s.server.Address(), Namespace: "test-" + strings.ToLower(rand.Text()[:12])}
	_, err = s.client.WorkflowService().RegisterNamespace(tb.Context(), &workflowservice.RegisterNamespaceRequest{
		Namespace: env.Namespace, Description: tb.Name(), WorkflowExecutionRetentionPeriod: durationpb.New(managed.Retention),
	})
	if err == nil {
		err = managed.AddAttributes(tb.Context(), s.client, env.Namespace)
	}
	if err != nil {
		tb.Fatalf("create a Temporal namespace: %v", err)
	}
	return env
}

// Dial returns a client of the namespace, which is closed when the test ends. It is silent unless o has a Logger.
func (e *Env) Dial(tb testing.TB, o client.Options) client.Client {
	tb.Helper()
	o.HostPort, o.Namespace = e.Address, e.Namespace
	if o.Logger == nil {
		o.Logger = logging.Temporal(zerolog.Nop())
	}
	c, err := client.NewLazyClient(o)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(c.Close)
	return c
}

// CLI runs the temporal command on the namespace and returns its standard output. A failure fails the test.
func (e *Env) CLI(tb testing.TB, args ...string) string {
	tb.Helper()
	cmd := exec.CommandContext(tb.Context(), CLIPath(tb), args...)
	cmd.Env = []string{"HOME=" + tb.TempDir(), "TEMPORAL_ADDRESS=" + e.Address, "TEMPORAL_NAMESPACE=" + e.Namespace}
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		tb.Fatal(fmt.Errorf("temporal %s: %w\n%s%s", strings.Join(args, " "), err, out, &stderr))
	}
	return string(out)
}

// CLIPath returns the Temporal CLI: from TRELLIS_TEMPORAL_CLI, PATH or the user's cache, where it is built if need be.
// It skips the test under -short.
func CLIPath(tb testing.TB) string {
	tb.Helper()
	if testing.Short() {
		tb.Skip("it needs a Temporal server")
	}
	path, err := findCLI()
	if err != nil {
		tb.Fatal(err)
	}
	return path
}
