package fakeagent

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func loadText(t *testing.T, text string) (*script, error) {
	path := filepath.Join(t.TempDir(), "agent.toml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return load(path)
}

func TestBadScriptsNameTheirFault(t *testing.T) {
	for text, says := range map[string]string{
		"":                                      "no [[reply]]",
		"[[reply]\n":                            "not a valid script",
		"[[reply]]\nsya = 'x'":                  "sya",
		"[[reply]]\nmatch = '('":                "reply 1: match",
		"[[reply]]\nsteps = [{text = 'x'}]":     "reply 1: step 1: a step needs exactly one action",
		"[[reply]]\nsteps = [{sleep = 'long'}]": "invalid duration",
		"lacks = ['wit']\n[[reply]]":            `"wit" is not one of`,
	} {
		_, err := loadText(t, text)
		require.ErrorContains(t, err, says)
	}
}

func TestScriptSavedOnWindows(t *testing.T) {
	s, err := loadText(t, "\ufeff[[reply]]\r\nsay = 'hi'\r\nsteps = [{submit = false}]\r\n")
	require.NoError(t, err)
	require.Equal(t, []step{{action: action{Submit: false}}, {action: action{Say: "hi"}}}, s.Replies[0].Steps)
}
