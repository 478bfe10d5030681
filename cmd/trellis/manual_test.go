package main

import (
	"os"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheManualHasEveryVerb(t *testing.T) {
	page, err := os.ReadFile("../../docs/cli.md")
	require.NoError(t, err)
	for _, cmd := range new(app).newRootCommand().Commands() {
		row := regexp.MustCompile("(?m)^\\| (`[^`]+`, )?`" + cmd.Name() + "[ `]")
		assert.True(t, row.Match(page), "docs/cli.md has no row for %s", cmd.Name())
	}
}
