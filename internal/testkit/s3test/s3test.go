// Package s3test runs a real S3 server, SeaweedFS, on loopback for a test.
package s3test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/proc"
)

// Bucket is the one bucket that a server has.
const Bucket = "trellis"

// Start runs the program weed from PATH until the test ends. With the options
// that it returns, a client looks for credentials nowhere else.
func Start(tb testing.TB) blob.S3Options {
	tb.Helper()
	weed, err := exec.LookPath("weed")
	require.NoError(tb, err, "this test needs SeaweedFS; internal/testkit/s3test/run.sh installs it and runs the test")
	o := blob.S3Options{Region: "us-east-1", AccessKeyID: "test-secret-id", SecretAccessKey: "test-secret-key"}
	dir := tb.TempDir()
	identities := fmt.Sprintf(`{"identities": [{"name": "test", "actions": ["Admin"], "credentials": [{"accessKey": %q, "secretKey": %q}]}]}`,
		o.AccessKeyID, o.SecretAccessKey)
	require.NoError(tb, os.WriteFile(filepath.Join(dir, "s3.json"), []byte(identities), 0o600))

	args := []string{
		"-logtostderr", "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.peers=none",
		"-master.volumeSizeLimitMB=256", "-volume.max=32", "-volume.minFreeSpace=0",
		"-filer", "-filer.localSocket=filer.sock", "-s3", "-s3.localSocket=s3.sock", "-s3.config=s3.json", "-s3.port.iceberg=0",
	}
	ports := freePorts(tb, "master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc", "s3.port", "s3.port.grpc")
	for flag, port := range ports {
		args = append(args, "-"+flag+"="+port)
	}
	address := "127.0.0.1:" + ports["s3.port"]
	o.Endpoint = "http://" + address

	log, err := os.Create(filepath.Join(dir, "weed.log"))
	require.NoError(tb, err)
	defer log.Close()
	cmd := exec.Command(weed, args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = dir, []string{"HOME=" + dir, "TMPDIR=" + dir}, log, log
	tree, err := proc.Start(cmd, dir)
	require.NoError(tb, err)
	tb.Cleanup(func() {
		assert.NoError(tb, tree.Stop(0))
		for _, part := range []string{"master", "volume", "filer", "s3"} { // no flag moves these
			_ = os.Remove("/tmp/seaweedfs-" + part + "-grpc-" + ports[part+".port.grpc"] + ".sock")
		}
	})

	client, err := minio.New(address, &minio.Options{Creds: credentials.NewStaticV4(o.AccessKeyID, o.SecretAccessKey, ""), Region: o.Region})
	require.NoError(tb, err)
	for deadline := time.Now().Add(3 * time.Minute); ; time.Sleep(200 * time.Millisecond) {
		if err = client.MakeBucket(tb.Context(), Bucket, minio.MakeBucketOptions{}); err == nil {
			return o
		}
		if time.Now().After(deadline) {
			text, _ := os.ReadFile(log.Name())
			tb.Fatalf("SeaweedFS has not started: %v\n%s", err, text)
		}
	}
}

func freePorts(tb testing.TB, names ...string) map[string]string {
	tb.Helper()
	ports := map[string]string{}
	for _, name := range names {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(tb, err)
		defer l.Close() // not before all are chosen, so that they differ
		_, ports[name], _ = net.SplitHostPort(l.Addr().String())
	}
	return ports
}
