package settings_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheSandboxTable(t *testing.T) {
	file := write(t, "[sandbox]\nhosts = ['Proxy.Golang.org', '*.npmjs.org', '[::1]:5432']\nhide = ['.env']\n[secrets]\nA = { file = 'keys/a' }\n")
	s, err := load(file, nil, nil)
	require.NoError(t, err)
	dir := filepath.Dir(file)
	require.Equal(t, []string{"proxy.golang.org", "*.npmjs.org", "[::1]:5432"}, s.Sandbox.Hosts)
	require.Equal(t, []string{dir + "/.env"}, s.Sandbox.Hide)
	require.Equal(t, []string{dir + "/.trellis", dir + "/.trellis/blobs", dir + "/keys/a"}, s.SecretPaths())

	for line, cause := range map[string]string{
		"hosts = ['https://example.com']": "with no scheme or path", "hosts = ['*']": "hosts such as", "hosts = ['example.com:http']": "hosts such as",
		"hide = ['*.pem']": "with no wildcard", "allways = true": "did you mean always?",
	} {
		_, err := load(write(t, "[sandbox]\n"+line), nil, nil)
		require.ErrorContains(t, err, "trellis.toml:2: ")
		require.ErrorContains(t, err, cause)
	}
}
