package settings

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func loadIn(t *testing.T, files map[string]string) (*Settings, error) {
	dir := t.TempDir()
	for name, text := range files {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	return Load(Sources{File: filepath.Join(dir, FileName), Env: func(name string) string { return map[string]string{"SET": " from-a-variable\n"}[name] }})
}

func TestSecretsAreReadAsPeopleSaveThem(t *testing.T) {
	s, err := loadIn(t, map[string]string{
		"windows": "\ufeffa-token\r\n", "key": "first\nsecond\n", "empty": "\n",
		FileName: "[secrets]\nA.env = 'SET'\nB.file = 'windows'\nC.file = 'key'\nD.file = 'empty'\nE.file = 'absent'\nF.env = 'UNSET'\n",
	})
	require.NoError(t, err, "a secret that is not set stops only a host that needs it")
	for name, want := range map[string]string{"A": "from-a-variable", "B": "a-token", "C": "first\nsecond\n"} {
		value, err := s.Secrets.Value(name)
		require.NoError(t, err)
		assert.Equal(t, want, value)
	}
	for name, want := range map[string]string{"D": "empty is empty", "E": "absent: no such file", "F": "the variable UNSET is empty"} {
		_, err := s.Secrets.Value(name)
		assert.ErrorContains(t, err, want)
	}
}

func TestASecretInTheFileIsRefusedAndNotQuoted(t *testing.T) {
	_, err := loadIn(t, map[string]string{FileName: "[secrets]\nA = 'hunter2-hunter2'\nB = { value = 'hunter2-hunter2' }\n'c-d'.env = 'X'\nE = { env = 'X', file = 'y' }\n"})
	require.Error(t, err)
	assert.Regexp(t, `:2: secrets.A must say where.*\n.*:3: unknown key "secrets.B.value".*\n.*:4: "c-d" cannot name a secret.*\n.*:5: secrets.E must say where`, err.Error())
	assert.NotContains(t, err.Error(), "hunter2")
}

func TestAScheduleRow(t *testing.T) {
	s, err := loadIn(t, map[string]string{FileName: `[schedules.a]
workflow = "w"
workspace = "repo"
budget_usd = 5
[schedules.a.input]
n = 9007199254740993
day = 2030-01-02
html = "<b>"
`})
	require.NoError(t, err)
	row := s.Schedules["a"]
	assert.Equal(t, `{"day":"2030-01-02","html":"<b>","n":9007199254740993}`, string(row.Input))
	assert.Equal(t, filepath.Join(filepath.Dir(s.File), "repo"), row.Workspace)
	assert.Equal(t, new(5.0), row.BudgetUSD)
}
