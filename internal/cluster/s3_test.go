//go:build e2e

package cluster_test

import (
	"testing"

	"github.com/trellis-flow/trellis/internal/testkit/s3test"
)

func TestHostsOnS3(t *testing.T) {
	t.Parallel()
	s3, bucket := s3test.Start(t), "s3://"+s3test.Bucket
	c := newCluster(t, "TRELLIS_BLOBS="+bucket+"/ours", "TRELLIS_S3_ENDPOINT="+s3.Endpoint,
		"TRELLIS_S3_ACCESS_KEY_ID="+s3.AccessKeyID, "TRELLIS_S3_SECRET_ACCESS_KEY="+s3.SecretAccessKey)
	c.lastWorkerLeaves(c.story(bucket + "/theirs"))
}
