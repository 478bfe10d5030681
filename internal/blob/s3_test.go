package blob

import (
	"context"
	"net/http"
	"net/http/httptest"
	"path"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Overwrite lets the suite damage an object.
func (s *S3) Overwrite(ctx context.Context, name string, data []byte) error {
	return s.put(ctx, path.Join(s.prefix, name), data, minio.PutObjectOptions{})
}

// RelistAfter sets how long a listing of the notes is used.
func (s *S3) RelistAfter(d time.Duration) { s.index.maxAge = d }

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
