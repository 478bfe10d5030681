package settings_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestRetentionIsAnAgeThatCannotBeMisread(t *testing.T) {
	s, err := load(write(t, "[retention]\nruns = '30d'\n"), nil, nil)
	require.NoError(t, err)
	require.Equal(t, 30*24*time.Hour, s.Retention)
	for value, want := range map[string]string{"'6m'": "minutes or months", "0": "above zero", "'0'": "above zero", "30": "30d", "'a month'": "30d"} {
		_, err := load(write(t, "[retention]\nruns = "+value), nil, nil)
		require.ErrorContains(t, err, want)
		require.ErrorContains(t, err, ":2")
	}
}
