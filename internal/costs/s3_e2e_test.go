//go:build e2e

package costs

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/testkit/s3test"
)

func TestSummariesOnS3(t *testing.T) {
	store, err := blob.NewS3("s3://"+s3test.Bucket+"/costs", s3test.Start(t))
	require.NoError(t, err)
	checkSummaries(t, store)
}
