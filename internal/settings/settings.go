// Package settings reads a host's settings, where flags win over TRELLIS_*
// variables and those over trellis.toml, and edits that file's workflow rows.
package settings

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/trellis-flow/trellis/internal/secret"
)

// FileName is the settings file that is read from the working directory when no other is named.
const FileName = "trellis.toml"

// DefaultListen is where the API listens unless the settings say otherwise.
const DefaultListen = "127.0.0.1:7420"

// Settings are complete and valid. Paths are absolute.
type Settings struct {
	// File is the settings file, which need not exist. Its relative paths start at its directory.
	File string

	Listen       string
	AllowedHosts []string
	// PublicURL is where people reach the dashboard.
	PublicURL string
	Data      string
	LogLevel  string
	// Token and MetricsToken are secrets, which are never read from a flag or from the file.
	Token, MetricsToken string
	// OIDC is nil without that table.
	OIDC *OIDC

	// Blobs is a directory or, if it starts with s3://, a bucket and a prefix.
	Blobs string
	S3    S3

	// Temporal and Namespace are empty unless set, so that Temporal's own settings can apply.
	Temporal    string
	Namespace   string
	TemporalCLI string
	// TemporalUI is the URL of Temporal's Web UI, as a browser reaches it.
	TemporalUI string

	DefaultAgent string
	MaxAgents    int
	// AgentOutage is zero unless it was set.
	AgentOutage time.Duration

	// NoCheckpoints is the opposite of the key checkpoints.
	NoCheckpoints bool

	Heartbeat     time.Duration
	HistoryEvents int
	MaxParked     int
	MaxPayload    int64
	MaxFanout     int
	MaxNesting    int
	MaxTasks      int
	MaxCallDepth  int
	MaxChildren   int

	Workflows map[string]Workflow
	Pools     map[string]Pool
	Agents    map[string]Agent
	Worktrees Worktrees
	Sandbox   Sandbox
	// Retention is the age past which runs are pruned. Zero keeps them.
	Retention time.Duration

	// Secrets is nil without that table. Those that are not set, and mistakes in
	// Schedules and Notify, matter only to a host that uses them; see Mistakes.
	Secrets   *secret.Set
	Schedules map[string]Schedule
	Notify    map[string]Channel

	secretRows map[string]secretRow
	// These and document are nil unless the file has one of those three tables.
	document *document
}

// Worktrees is the [worktrees] table.
type Worktrees struct {
	// Copy has patterns for the ignored files that a new worktree is given. Setup is a command that runs once in it.
	Copy, Setup []string
}

// S3 says how to reach the bucket that Blobs names. Any field may be empty.
type S3 struct {
	Endpoint, Region string
	// AccessKeyID and SecretAccessKey are secrets.
	AccessKeyID, SecretAccessKey string
}

// Workflow is a [workflows.NAME] row. Target is as written: relative to the file's directory.
type Workflow struct {
	Target string
	Pool   string
}

// Pool is a [pools.NAME] row.
type Pool struct {
	Capacity int
}

// Agent is an [agents.NAME] row.
type Agent struct {
	// Command starts the agent; a built-in profile has its own. Env is added to its environment.
	Command []string
	Env     map[string]string
	// Kind names the built-in profile that this one behaves like. It defaults to the profile's name.
	Kind string
}

// Sources says where settings come from.
type Sources struct {
	// File must exist if it is named, here or in TRELLIS_CONFIG. Empty is FileName, if there is one.
	File string
	// Flags is keyed as the file is. An empty value is not set.
	Flags map[string]string
	// Env looks up a variable. Nil is os.Getenv.
	Env func(string) string
	// Worker has Listen default to a free port, which leaves the API's to a server on the same machine.
	Worker bool
}

// Error is a mistake in the settings.
type Error struct {
	// Where is a file and line, a variable or a flag.
	Where   string
	Problem string
}

func (e *Error) Error() string { return e.Where + ": " + e.Problem }

func defaults() *Settings {
	return &Settings{
		Listen: DefaultListen, LogLevel: "info",
		MaxAgents: 8, Heartbeat: 20 * time.Second, MaxParked: 10_000,
		MaxPayload: 64 << 20, MaxFanout: 50_000, MaxNesting: 64, MaxTasks: 100_000, MaxCallDepth: 8, MaxChildren: 10_000,
		Workflows: map[string]Workflow{}, Pools: map[string]Pool{}, Agents: map[string]Agent{},
	}
}

// Load returns the settings, or every mistake in them, each as an *Error.
func Load(from Sources) (*Settings, error) {
	env := from.Env
	if env == nil {
		env = os.Getenv
	}
	named := cmp.Or(from.File, env("TRELLIS_CONFIG"))
	path := cmp.Or(named, FileName)
	s := defaults()
	var err error
	if s.File, err = filepath.Abs(path); err != nil {
		return nil, err
	}
	s.Data = filepath.Join(filepath.Dir(s.File), ".trellis")
	if from.Worker {
		s.Listen = "127.0.0.1:0"
	}
	for key, into := range s.secrets() {
		*into = strings.TrimSpace(env(variable(key)))
	}

	text, err := readText(path)
	if err != nil && (named != "" || !errors.Is(err, fs.ErrNotExist)) {
		return nil, &Error{path, "cannot read the settings file: " + cmp.Or(errors.Unwrap(err), err).Error()}
	}
	problems := []error{s.applyFile(path, text)}

	cwd, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	fields := s.fields(cwd)
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		where, value := "--"+strings.ReplaceAll(key, "_", "-"), from.Flags[key]
		if value == "" {
			where = variable(key)
			value = strings.TrimSpace(env(where))
		}
		if value == "" {
			continue
		}
		if err := fields[key](rawText(value)); err != nil {
			problems = append(problems, &Error{where, err.Error()})
		}
	}
	for key := range from.Flags {
		if fields[key] == nil {
			problems = append(problems, fmt.Errorf("unknown setting %s", key))
		}
	}
	if (s.S3.AccessKeyID == "") != (s.S3.SecretAccessKey == "") {
		problems = append(problems, &Error{"TRELLIS_S3_ACCESS_KEY_ID and TRELLIS_S3_SECRET_ACCESS_KEY", "set both, or neither"})
	}
	if err := errors.Join(problems...); err != nil {
		return nil, err
	}
	s.Blobs, s.Secrets = cmp.Or(s.Blobs, filepath.Join(s.Data, "blobs")), s.readSecrets(env)
	return s, nil
}

func variable(key string) string { return "TRELLIS_" + strings.ToUpper(key) }

// secrets returns the settings that only a variable can give, by the key that they would have.
func (s *Settings) secrets() map[string]*string {
	return map[string]*string{
		"token": &s.Token, "metrics_token": &s.MetricsToken,
		"s3_access_key_id": &s.S3.AccessKeyID, "s3_secret_access_key": &s.S3.SecretAccessKey,
	}
}

// Secret reports whether a variable holds one of Trellis's own credentials, or a collector's, which no child of a host may inherit.
func Secret(name string) bool {
	for key := range new(Settings).secrets() {
		if name == variable(key) {
			return true
		}
	}
	return strings.HasPrefix(name, "OTEL_EXPORTER_OTLP_") && strings.HasSuffix(name, "_HEADERS")
}

// fields returns the top-level settings by key. Relative paths start at base.
func (s *Settings) fields(base string) fields {
	return fields{
		"listen":         hostPort(&s.Listen),
		"allowed_hosts":  list(&s.AllowedHosts),
		"public_url":     webURL(&s.PublicURL),
		"data":           directory(&s.Data, base),
		"blobs":          store(&s.Blobs, base),
		"s3_endpoint":    endpoint(&s.S3.Endpoint),
		"s3_region":      text(&s.S3.Region),
		"log_level":      level(&s.LogLevel),
		"temporal":       hostPort(&s.Temporal),
		"namespace":      text(&s.Namespace),
		"temporal_cli":   program(&s.TemporalCLI, base),
		"temporal_ui":    webURL(&s.TemporalUI),
		"default_agent":  text(&s.DefaultAgent),
		"max_agents":     count(&s.MaxAgents, 1),
		"agent_outage":   duration(&s.AgentOutage, time.Second),
		"checkpoints":    negated(&s.NoCheckpoints),
		"heartbeat":      duration(&s.Heartbeat, time.Second),
		"history_events": count(&s.HistoryEvents, 0),
		"max_parked":     count(&s.MaxParked, 1),
		"max_payload":    size(&s.MaxPayload),
		"max_fanout":     count(&s.MaxFanout, 1),
		"max_nesting":    count(&s.MaxNesting, 1),
		"max_tasks":      count(&s.MaxTasks, 1),
		"max_call_depth": count(&s.MaxCallDepth, 1),
		"max_children":   count(&s.MaxChildren, 1),
	}
}
