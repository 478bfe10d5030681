package blob

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// onlyRole leaves one source of credentials, a container's role on loopback. That takes the place of the machine's metadata.
// Its keys expire at once, and it fails while broken is set.
func onlyRole(t *testing.T) (broken *atomic.Bool) {
	broken = new(atomic.Bool)
	role := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if broken.Load() {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		fmt.Fprint(w, `{"AccessKeyId": "of-the-role", "SecretAccessKey": "key", "Token": "session", "Expiration": "2001-01-01T00:00:00Z"}`)
	}))
	t.Cleanup(role.Close)
	for _, name := range []string{
		"AWS_ACCESS_KEY_ID", "AWS_ACCESS_KEY", "AWS_SECRET_ACCESS_KEY", "AWS_SECRET_KEY", "AWS_SESSION_TOKEN", "AWS_PROFILE", "AWS_WEB_IDENTITY_TOKEN_FILE",
		"AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
	} {
		t.Setenv(name, "")
	}
	t.Setenv("AWS_CONFIG_FILE", filepath.Join(t.TempDir(), "config"))
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", filepath.Join(t.TempDir(), "credentials"))
	t.Setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", role.URL)
	return broken
}

// keyOf returns the key with which a store would sign. It sends the store's server nothing.
func keyOf(t *testing.T, o S3Options) (string, error) {
	s, err := NewS3("s3://bucket", o)
	require.NoError(t, err)
	found, err := s.client.GetCreds()
	return found.AccessKeyID, err
}

func TestARoleIsUsedOnlyForAmazon(t *testing.T) {
	onlyRole(t)
	for endpoint, amazon := range map[string]bool{
		"": true, "https://s3.amazonaws.com": true, "https://S3.eu-west-1.amazonaws.com:443": true, "https://s3-fips.us-east-1.amazonaws.com": true,
		"https://s3.cn-north-1.amazonaws.com.cn": true, "https://bucket.vpce-0a1b-c2d3.s3.us-east-1.vpce.amazonaws.com": true,
		"http://127.0.0.1:1": false, "https://s3.not-amazonaws.com": false, "https://s3.amazonaws.com.example": false,
		"https://minio-1.us-east-1.elb.amazonaws.com": false,
	} {
		key, _ := keyOf(t, S3Options{Endpoint: endpoint})
		assert.Equal(t, amazon, key == "of-the-role", endpoint)
	}
}

func TestTheFirstSourceOfCredentialsWins(t *testing.T) {
	onlyRole(t)
	expect := func(want string, o S3Options) {
		key, err := keyOf(t, o)
		require.NoError(t, err)
		assert.Equal(t, want, key)
	}
	require.NoError(t, os.WriteFile(os.Getenv("AWS_SHARED_CREDENTIALS_FILE"), []byte("[default]\naws_access_key_id = file\naws_secret_access_key = key\n"), 0o600))
	expect("file", S3Options{})
	t.Setenv("AWS_ACCESS_KEY_ID", "variable")
	expect("file", S3Options{})
	t.Setenv("AWS_SECRET_ACCESS_KEY", "key")
	expect("variable", S3Options{})
	expect("own", S3Options{AccessKeyID: "own", SecretAccessKey: "key"})
}

func TestARoleThatFailsGivesTheCauseAndIsAskedAgain(t *testing.T) {
	broken := onlyRole(t)
	s, err := NewS3("s3://bucket", S3Options{})
	require.NoError(t, err)
	for _, fails := range []bool{true, false, true, false} {
		broken.Store(fails)
		if _, err := s.client.GetCreds(); fails {
			assert.ErrorContains(t, err, "the role of the pod, container or machine: 403 Forbidden")
		} else {
			assert.NoError(t, err)
		}
	}
}

func TestAServerThatChecksNoKeyNeedsNone(t *testing.T) {
	onlyRole(t)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { assert.Empty(t, r.Header.Get("Authorization")) }))
	defer server.Close()
	s, err := NewS3("s3://bucket", S3Options{Endpoint: server.URL, Region: "any"})
	require.NoError(t, err)
	found, err := s.client.BucketExists(t.Context(), "bucket")
	require.NoError(t, err)
	assert.True(t, found)
}

func TestCredentialsThatFailMakeNoRequestAnonymous(t *testing.T) {
	onlyRole(t)
	t.Setenv("AWS_ACCESS_KEY_ID", "half-a-pair")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("%s %s was sent", r.Method, r.URL)
		w.WriteHeader(http.StatusForbidden)
	}))
	defer server.Close()
	for _, region := range []string{"", "any"} {
		s, err := NewS3("s3://bucket", S3Options{Endpoint: server.URL, Region: region})
		require.NoError(t, err)
		assert.ErrorContains(t, s.Check(t.Context()), "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY: only one of the two is set")
		_, put := s.Put(t.Context(), "run", []byte("1"))
		_, list := s.Rows(t.Context(), "table")
		for _, err := range []error{put, list} {
			assert.ErrorIs(t, err, ErrFault)
			assert.Equal(t, "the host has no credentials for it", Cause(err))
		}
	}
}
