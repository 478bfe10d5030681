package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestANameStaysTextInASpreadsheet(t *testing.T) {
	for _, name := range []string{"=1+1", "+x", "-x", "@SUM(A1)", " =1", "007", "12e4", "1-2", "2026-03-01", "TRUE", "mar-1", "'quoted"} {
		assert.Equal(t, "'"+name, asText(name))
	}
	for _, name := range []string{"", "triage", "ana@example.com", "gpt-5.1", "4f2a", "marker"} {
		assert.Equal(t, name, asText(name))
	}
	assert.Equal(t, "' =1", asText("\t=1"))
	assert.Equal(t, "a;'=1", asText("a;=1"))
}
