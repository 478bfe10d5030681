package blob

import (
	"context"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Overwrite lets the suite damage an object.
func (s *S3) Overwrite(ctx context.Context, name string, data []byte) error {
	return s.put(ctx, path.Join(s.prefix, name), data, minio.PutObjectOptions{})
}

func TestARoleIsAskedForOnlyOnBehalfOfAmazon(t *testing.T) {
	asks := func(o S3Options) bool {
		return slices.ContainsFunc(o.providers(), func(p credentials.Provider) bool {
			_, role := p.(*credentials.IAM)
			return role
		})
	}
	assert.True(t, asks(S3Options{}))
	assert.False(t, asks(S3Options{Endpoint: "http://127.0.0.1:1"}))
	assert.False(t, asks(S3Options{AccessKeyID: "id", SecretAccessKey: "key"}))
}

func TestAServerThatOverwritesIsRefused(t *testing.T) {
	agreeable := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodDelete {
			w.WriteHeader(http.StatusNoContent)
		}
	}))
	defer agreeable.Close()
	s, err := NewS3("s3://bucket", S3Options{Endpoint: agreeable.URL, Region: "any", AccessKeyID: "id", SecretAccessKey: "key"})
	require.NoError(t, err)
	assert.ErrorContains(t, s.Check(t.Context()), "ignores conditional writes")
}
