package settings_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/trellis-flow/trellis/internal/settings"
)

func write(t *testing.T, text string) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "trellis.toml")
	require.NoError(t, os.WriteFile(file, []byte(text), 0o600))
	return file
}

func load(file string, env, flags map[string]string) (*settings.Settings, error) {
	return settings.Load(settings.Sources{File: file, Flags: flags, Env: func(name string) string { return env[name] }})
}

const sample = `# Équipe
listen = "127.0.0.1:1"
namespace = "file"
data = "état"
max_agents = 3
max_payload = "2 MiB"

[workflows.chat]
target = "flows/café.go:Workflow"
pool = "local"

[pools.local]
capacity = 0

[agents.mine]
command = ["my-agent", "--acp"]
env = { KEY = "é" }
`

func TestFlagsBeatVariablesWhichBeatTheFile(t *testing.T) {
	file := write(t, sample)
	s, err := load(file,
		map[string]string{"TRELLIS_LISTEN": ":2", "TRELLIS_NAMESPACE": "env", "TRELLIS_ALLOWED_HOSTS": "a, b", "TRELLIS_TOKEN": "secret\r\n", "TRELLIS_MAX_TASKS": "7"},
		map[string]string{"listen": ":3", "namespace": ""})
	require.NoError(t, err)
	assert.Equal(t, &settings.Settings{
		File: file, Listen: ":3", Namespace: "env", Data: filepath.Join(filepath.Dir(file), "état"), Token: "secret", LogLevel: "info",
		Blobs:        filepath.Join(filepath.Dir(file), "état", "blobs"),
		AllowedHosts: []string{"a", "b"}, MaxAgents: 3, Heartbeat: 20 * time.Second,
		MaxParked: 10000, MaxPayload: 2 << 20, MaxFanout: 50000, MaxNesting: 64, MaxTasks: 7, MaxCallDepth: 8, MaxChildren: 10_000,
		Workflows: map[string]settings.Workflow{"chat": {Target: "flows/café.go:Workflow", Pool: "local"}},
		Pools:     map[string]settings.Pool{"local": {}},
		Agents:    map[string]settings.Agent{"mine": {Command: []string{"my-agent", "--acp"}, Env: map[string]string{"KEY": "é"}}},
	}, s)
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	file := write(t, sample)
	want, err := load(file, nil, nil)
	require.NoError(t, err)
	crlf := strings.ReplaceAll(sample, "\n", "\r\n")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	require.NoError(t, err)
	for _, text := range []string{crlf, "\uFEFF" + sample, utf16, "\n\n" + strings.TrimSpace(sample)} {
		require.NoError(t, os.WriteFile(file, []byte(text), 0o600))
		got, err := load(file, nil, nil)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}

func TestMistakesSayWhereAndWhat(t *testing.T) {
	for text, want := range map[string]string{
		"\r\nlisen = ':1'":                    `:2: unknown key "lisen"; did you mean listen?`,
		"[workflow.a]\ntarget = 'x'":          `:1: unknown key "workflow"; did you mean workflows?`,
		"[pools.a]\n\ncapcity = 1":            `:3: unknown key "pools.a.capcity"; did you mean capacity?`,
		"[pools]\na = { zzz = 1 }":            `:2: unknown key "pools.a.zzz"; expected capacity`,
		"[pools.a]\ncapacity = 1\ndata = 'x'": `:3: unknown key "pools.a.data"; move data above the first [table]`,
		"[pools.a]\ncapacity = -1":            `:2: pools.a.capacity must be a whole number from 0`,
		"#\n[pools.a]":                        `:2: [pools.a] needs a capacity`,
		"[[workflows]]\ntarget = 'x'":         `:1: workflows must hold tables`,
		"token = 'hunter2'":                   `:1: the token does not belong in this file`,
		"s3_secret_access_key = 'x'":          `:1: s3_secret_access_key does not belong in this file; set TRELLIS_S3_SECRET_ACCESS_KEY`,
		"blobs = 'gs://a/b'":                  `:1: blobs must be a directory or "s3://BUCKET/PREFIX"`,
		"blobs = 's3://a:9000/b'":             `:1: blobs must be a directory or`,
		"temporal_ui = 'javascript:x'":        `:1: temporal_ui must be a URL`,
		"s3_endpoint = 'a:9000'":              `:1: s3_endpoint must be a URL`,
		"s3_endpoint = 'http://a/bucket'":     `:1: s3_endpoint must be a URL with no path`,
		"heartbeat = 20":                      `:1: heartbeat must be a duration`,
		"max_payload = '1,5 MB'":              `:1: max_payload must be a number of bytes`,
		"listen = 'http://a:1'":               `:1: listen must be an address`,
		"[agents.a]\ncommand = 'a b'":         `:2: agents.a.command must be a list`,
		"\ndata = 'caf\xe9'":                  `:2: not valid TOML in UTF-8`,
		"data = 'a'\ndata = 'b'":              `:2: not valid TOML`,
	} {
		_, err := load(write(t, text), nil, nil)
		assert.ErrorContains(t, err, "trellis.toml"+want)
	}
	_, err := load(write(t, ""), map[string]string{"TRELLIS_MAX_AGENTS": "many"}, map[string]string{"log_level": "loud"})
	require.ErrorContains(t, err, `TRELLIS_MAX_AGENTS: must be a whole number`)
	require.ErrorContains(t, err, `--log-level: must be debug, info, warn or error, not "loud"`)
	_, err = load(filepath.Join(t.TempDir(), "gone.toml"), nil, nil)
	require.ErrorContains(t, err, "gone.toml: cannot read the settings file")
}

func TestTheBlobStore(t *testing.T) {
	file := write(t, "blobs = 'shared'\ns3_endpoint = 'http://127.0.0.1:8333/'\ns3_region = 'eu'")
	s, err := load(file, nil, nil)
	require.NoError(t, err)
	assert.Equal(t, filepath.Join(filepath.Dir(file), "shared"), s.Blobs)

	env := map[string]string{"TRELLIS_S3_ACCESS_KEY_ID": "id", "TRELLIS_S3_SECRET_ACCESS_KEY": "key\n"}
	s, err = load(file, env, map[string]string{"blobs": "S3://bucket/a/b/"})
	require.NoError(t, err)
	assert.Equal(t, "s3://bucket/a/b", s.Blobs)
	assert.Equal(t, settings.S3{Endpoint: "http://127.0.0.1:8333", Region: "eu", AccessKeyID: "id", SecretAccessKey: "key"}, s.S3)

	_, err = load(file, map[string]string{"TRELLIS_S3_ACCESS_KEY_ID": "id", "TRELLIS_BLOBS": "s3://id:hunter2@bucket"}, nil)
	require.ErrorContains(t, err, "set both, or neither")
	require.ErrorContains(t, err, "TRELLIS_BLOBS: must be")
	assert.NotContains(t, err.Error(), "hunter2")
}

func TestEditingARowKeepsTheRest(t *testing.T) {
	const rest = "\n# slots\n[pools.p]\ncapacity = 1\n"
	pooled, plain := &settings.Workflow{Target: `n"ew`, Pool: "p"}, &settings.Workflow{Target: "new"}
	for name, c := range map[string]struct {
		before, after string
		row           *settings.Workflow
	}{
		"append":       {"# top\ndata = 'd'", "# top\ndata = 'd'\n\n[workflows.a]\ntarget = \"new\"\n", plain},
		"add pool":     {"[workflows.a] # h\n  target = 'old' # t\n" + rest, "[workflows.a] # h\n  target = \"n\\\"ew\" # t\npool = \"p\"\n" + rest, pooled},
		"drop pool":    {"[workflows.\"a\"]\npool = 'p'\ntarget = '''\nold'''\n" + rest, "[workflows.\"a\"]\ntarget = \"new\"\n" + rest, plain},
		"inline":       {"[workflows]\na = { target = 'old' } # why\n", "[workflows]\n# why\n\n[workflows.a]\ntarget = \"new\"\n", plain},
		"delete":       {"# top\n\n[workflows.a]\ntarget = 'x#y'\npool = 'p' # why\n" + rest, "# top\n# why\n" + rest, nil},
		"delete other": {"[workflows.ab]\ntarget = 'x'\n", "[workflows.ab]\ntarget = 'x'\n", nil},
	} {
		for _, newline := range []string{"\n", "\r\n"} {
			file := write(t, strings.ReplaceAll(c.before, "\n", newline))
			if c.row == nil {
				require.NoError(t, settings.DeleteWorkflow(file, "a"), name)
			} else {
				require.NoError(t, settings.SaveWorkflow(file, "a", *c.row), name)
			}
			got, err := os.ReadFile(file)
			require.NoError(t, err)
			assert.Equal(t, strings.ReplaceAll(c.after, "\n", newline), string(got), name)
			info, err := os.Stat(file)
			require.NoError(t, err)
			assert.EqualValues(t, 0o600, info.Mode().Perm())
		}
	}
}

func TestAPoolsRowComesAndGoes(t *testing.T) {
	for _, newline := range []string{"\n", "\r\n"} {
		before := strings.ReplaceAll("# top\n[pools]\nold = { capacity = 1 } # why\n", "\n", newline)
		file := write(t, before)
		text := func() string {
			got, err := os.ReadFile(file)
			require.NoError(t, err)
			return string(got)
		}
		require.NoError(t, settings.AddPool(file, "a.b", settings.Pool{}))
		assert.Equal(t, before+strings.ReplaceAll("\n[pools.\"a.b\"]\ncapacity = 0\n", "\n", newline), text())
		require.NoError(t, settings.DeletePool(file, "a.b"))
		assert.Equal(t, before, text())
	}
	inline := write(t, "pools = { a = { capacity = 1 } }")
	require.ErrorContains(t, settings.AddPool(inline, "b", settings.Pool{}), "give each pool a [pools.NAME] table")
	require.ErrorContains(t, settings.DeletePool(inline, "a"), "give each pool a [pools.NAME] table")
}

func TestAFileThatCannotBeEditedIsLeftAlone(t *testing.T) {
	for _, text := range []string{"workflows = { a = { target = 'x' } }", "[workflows.a"} {
		file := write(t, text)
		require.Error(t, settings.SaveWorkflow(file, "a", settings.Workflow{Target: "y"}))
		require.Error(t, settings.DeleteWorkflow(file, "a"))
		got, err := os.ReadFile(file)
		require.NoError(t, err)
		assert.Equal(t, text, string(got))
	}
}

func TestRowsSavedAtOnceAllLand(t *testing.T) {
	file := filepath.Join(t.TempDir(), "trellis.toml")
	var wg sync.WaitGroup
	for i := range 8 {
		wg.Go(func() {
			assert.NoError(t, settings.SaveWorkflow(file, "名字"+strconv.Itoa(i), settings.Workflow{Target: "x"}))
		})
	}
	wg.Wait()
	s, err := load(file, nil, nil)
	require.NoError(t, err)
	assert.Len(t, s.Workflows, 8)
}
