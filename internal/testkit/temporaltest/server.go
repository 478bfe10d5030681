package temporaltest

import (
	"testing"

	"github.com/rs/zerolog"
	"go.temporal.io/sdk/client"

	"github.com/trellis-flow/trellis/internal/managed"
)

// Server is a Temporal that is one test's alone, and comes back when it is killed.
type Server interface {
	Address() string
	Namespace() string
	PID() int
	Stop()
}

type devServer struct{ *managed.Server }

func (devServer) Namespace() string { return client.DefaultNamespace }

// StartServer returns a Stack on PostgreSQL, and otherwise start-dev with its files in dir. It stops when the test ends.
func StartServer(tb testing.TB, dir string, schedules bool) Server {
	tb.Helper()
	if OnPostgres() {
		return StartStack(tb)
	}
	s, err := managed.Start(tb.Context(), managed.Options{Dir: dir, CLI: CLIPath(tb), AnyPort: true, Scratch: true, Schedules: schedules, Log: zerolog.Nop()})
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(s.Stop)
	return devServer{s}
}
