package temporaltest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rs/zerolog"
	"go.temporal.io/sdk/client"

	"github.com/trellis-flow/trellis/internal/logging"
)

// The directories of PostgreSQL's programs, and of temporal-server, temporal-sql-tool and schema. test/postgres/run.sh sets both.
const (
	postgresVariable = "TRELLIS_TEST_POSTGRES"
	serverVariable   = "TRELLIS_TEST_TEMPORAL_SERVER"
)

// portVariables are those of every port on which temporal-server listens. Clients use the first.
var portVariables = []string{
	"FRONTEND_GRPC_PORT", "FRONTEND_HTTP_PORT", "FRONTEND_MEMBERSHIP_PORT", "MATCHING_GRPC_PORT", "MATCHING_MEMBERSHIP_PORT",
	"HISTORY_GRPC_PORT", "HISTORY_MEMBERSHIP_PORT", "WORKER_GRPC_PORT", "WORKER_MEMBERSHIP_PORT",
}

// OnPostgres reports whether the tests are to use a Stack in place of start-dev.
func OnPostgres() bool { return os.Getenv(postgresVariable) != "" }

// Stack is temporal-server on PostgreSQL, with the variables, scripts and tuning of deploy/compose.yaml.
// Only addresses and paths differ. Either server is started again if it dies.
type Stack struct {
	compose    composeFile
	tools, dir string
	ports      []string
	database   *postgres
	temporal   *daemon
	remove     func()
}

// StartStack returns a Stack that is the test's alone, and stops when the test ends.
func StartStack(tb testing.TB) *Stack {
	tb.Helper()
	s, err := startStack(CLIPath(tb))
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		if tb.Failed() {
			log, _ := os.ReadFile(s.log())
			tb.Logf("the end of Temporal's log:\n%s", log[max(0, len(log)-8<<10):])
		}
		s.Stop()
		s.remove()
	})
	return s
}

func startStack(cli string) (_ *Stack, err error) {
	s := &Stack{tools: os.Getenv(serverVariable)}
	if !OnPostgres() || s.tools == "" {
		return nil, errors.New("this needs Temporal on PostgreSQL; run it with test/postgres/run.sh")
	}
	if s.compose, err = readCompose(rand.Text()); err != nil {
		return nil, err
	}
	if s.ports, err = freePorts(len(portVariables) + 1); err != nil {
		return nil, err
	}
	if s.dir, s.remove, err = scratch(); err != nil {
		return nil, err
	}
	services := s.compose.Services
	s.database = &postgres{
		bin: os.Getenv(postgresVariable), dir: filepath.Join(s.dir, "postgres"), port: s.ports[len(portVariables)],
		user: services.Postgres.Environment["POSTGRES_USER"], password: services.Postgres.Environment["POSTGRES_PASSWORD"],
	}
	for _, step := range []func() error{
		func() error { return os.Chmod(s.dir, 0o711) }, // for the database's owner
		func() error { return os.Symlink(filepath.Join(s.tools, "schema"), filepath.Join(s.dir, "schema")) },
		func() error { return os.Symlink(cli, filepath.Join(s.dir, "temporal")) },
		func() error { return s.database.create(s.compose.Configs.Databases.Content) },
		func() error { return s.script(services.Schema, "SQL_HOST="+loopback, "SQL_PORT="+s.database.port) },
		s.startTemporal,
		func() error { return s.script(services.Namespace, "TEMPORAL_ADDRESS="+s.Address()) },
	} {
		if err := step(); err != nil {
			s.Stop()
			s.remove()
			return nil, fmt.Errorf("start Temporal on PostgreSQL: %w", err)
		}
	}
	return s, nil
}

// script runs a service that ends by itself. The stack's directory stands for the image's /etc/temporal.
func (s *Stack) script(job service, variables ...string) error {
	args := slices.Concat(job.Entrypoint, job.Command)
	for i := range args {
		args[i] = strings.ReplaceAll(args[i], "/etc/temporal", s.dir)
	}
	cmd := exec.CommandContext(context.Background(), args[0], args[1:]...)
	path := strings.Join([]string{s.tools, s.dir, os.Getenv("PATH")}, string(os.PathListSeparator))
	cmd.Dir, cmd.Env = s.dir, job.environ(append(variables, "HOME="+s.dir, "PATH="+path)...)
	return run(cmd)
}

func (s *Stack) log() string { return filepath.Join(s.dir, "temporal.log") }

// startTemporal gives the server no file of settings, so that it takes its built-in template as it does in the image.
func (s *Stack) startTemporal() error {
	tuning := filepath.Join(s.dir, "tuning.yaml")
	if err := os.WriteFile(tuning, []byte(s.compose.Configs.Tuning.Content), 0o600); err != nil {
		return err
	}
	env := s.compose.Services.Temporal.environ(
		"POSTGRES_SEEDS="+loopback, "DB_PORT="+s.database.port, "BIND_ON_IP="+loopback, "DYNAMIC_CONFIG_FILE_PATH="+tuning,
		"ZONEINFO="+os.Getenv("ZONEINFO")) // for tests that make up time zones
	for i, name := range portVariables {
		env = append(env, name+"="+s.ports[i])
	}
	d, err := keepRunning(s.log(), "KILL", func() *exec.Cmd {
		cmd := exec.CommandContext(context.Background(), filepath.Join(s.tools, "temporal-server"), "start")
		cmd.Dir, cmd.Env = s.dir, env
		return cmd
	})
	if err != nil {
		return err
	}
	s.temporal = d
	return await(s.log(), func() error {
		c, err := client.Dial(client.Options{HostPort: s.Address(), Logger: logging.Temporal(zerolog.Nop())})
		if err == nil {
			c.Close()
		}
		return err
	})
}

// Address returns the host and port of Temporal's gRPC service.
func (s *Stack) Address() string { return net.JoinHostPort(loopback, s.ports[0]) }

// Namespace returns the one that Compose creates. A host has yet to give it the search attributes of runs.
func (s *Stack) Namespace() string {
	return s.compose.Services.Namespace.Environment["TEMPORAL_NAMESPACE"]
}

// PID returns the id of Temporal's latest process, which may still be starting.
func (s *Stack) PID() int { return int(s.temporal.pid.Load()) }

// DatabasePID returns the id of the parent of PostgreSQL's processes.
func (s *Stack) DatabasePID() int { return int(s.database.pid.Load()) }

// DatabaseEnviron returns the PATH and the PG variables with which PostgreSQL's programs reach the database.
func (s *Stack) DatabaseEnviron() []string { return s.database.environ() }

// Stop returns once both servers are gone. It may be called more than once.
func (s *Stack) Stop() {
	for _, d := range []*daemon{s.temporal, s.database.daemon} {
		if d != nil {
			d.stop()
		}
	}
}

// Restore destroys the database, and starts both servers on one in another directory. A shell script makes that at
// $PGDATA. It runs as the database's owner, in a directory that holds copies of some files.
func (s *Stack) Restore(tb testing.TB, script string, files ...string) {
	tb.Helper()
	must := func(err error) {
		tb.Helper()
		if err != nil {
			tb.Fatal(err)
		}
	}
	s.Stop()
	must(os.RemoveAll(s.database.dir))
	s.database.dir += "-restored"
	must(s.database.makeDir())
	for _, file := range files {
		content, err := os.ReadFile(file)
		must(err)
		must(os.WriteFile(filepath.Join(s.database.dir, filepath.Base(file)), content, 0o644))
	}
	must(run(s.database.command("/bin/sh", "-euc", script)))
	must(s.database.start())
	must(s.startTemporal())
}
