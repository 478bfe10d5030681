package blob

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/url"
	"path"
	"strings"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"
	"golang.org/x/sync/errgroup"
)

// requestTimeout bounds a request, which its caller often lets outlast a cancellation.
const requestTimeout = 2 * time.Minute

// S3Options say how to reach a bucket.
type S3Options struct {
	// Endpoint is the server's URL, and Amazon's if it is empty. An empty Region is asked of the server.
	Endpoint, Region string
	// Without these, credentials are looked for where Amazon's tools keep them.
	AccessKeyID, SecretAccessKey string
}

// S3 is a Store under a prefix of a bucket. Its blobs have the names that they would have in a Dir.
type S3 struct {
	client         *minio.Client
	bucket, prefix string
	index          noteIndex

	mu sync.Mutex
	// writers holds the streams that this process has appended to recently.
	writers *lru.Cache[string, *streamWriter]
}

// NewS3 returns the store at a location such as s3://bucket/prefix. It makes no request.
func NewS3(location string, o S3Options) (*S3, error) {
	s := &S3{index: noteIndex{maxAge: relistAfter}}
	s.bucket, s.prefix, _ = strings.Cut(strings.TrimPrefix(location, "s3://"), "/")
	s.writers, _ = lru.New[string, *streamWriter](4096) // fails only for a size below 1
	endpoint, err := url.Parse(cmp.Or(o.Endpoint, "https://s3.amazonaws.com"))
	if err = cmp.Or(err, s3utils.CheckValidBucketName(s.bucket)); err == nil {
		s.client, err = minio.New(endpoint.Host, &minio.Options{
			Creds: credentials.New(newCredentialChain(o, endpoint)), Secure: endpoint.Scheme == "https", Region: o.Region, MaxRetries: 5,
		})
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use %s as the blob store: %w", location, err)
	}
	return s, nil
}

func (s *S3) key(names ...string) (string, error) {
	return path.Join(append([]string{s.prefix}, names...)...), checkNames(names...)
}

func (s *S3) url(key string) string { return "s3://" + s.bucket + "/" + key }

func notFound(err error) bool { return minio.ToErrorResponse(err).Code == minio.NoSuchKey }

func (s *S3) put(ctx context.Context, key string, data []byte, o minio.PutObjectOptions) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	// One request, with a checksum, in the form that the most servers understand.
	o.DisableMultipart, o.DisableContentSha256, o.SendContentMd5 = true, true, true
	_, err := s.client.PutObject(ctx, s.bucket, key, bytes.NewReader(data), int64(len(data)), o)
	return err
}

func (s *S3) get(ctx context.Context, key string) ([]byte, error) {
	body, _, _, err := minio.Core{Client: s.client}.GetObject(ctx, s.bucket, key, minio.GetObjectOptions{})
	if err != nil {
		return nil, err
	}
	defer body.Close()
	return io.ReadAll(body)
}

// list yields the objects under dir that come after a key. The last may hold an error instead.
func (s *S3) list(ctx context.Context, dir, after string) iter.Seq[minio.ObjectInfo] {
	return s.client.ListObjectsIter(ctx, s.bucket, minio.ListObjectsOptions{Prefix: dir + "/", StartAfter: after, Recursive: true})
}

// Put implements Store.
func (s *S3) Put(ctx context.Context, run string, data []byte) (string, error) {
	hash := hashOf(data)
	key, err := s.key(run, hash)
	if err != nil {
		return "", err
	}
	if s.object(ctx, key).intact() {
		return hash, nil
	}
	return hash, fault(s.put(ctx, key, data, minio.PutObjectOptions{}), "store %d bytes at %s", len(data), s.url(key))
}

// Get implements Store.
func (s *S3) Get(ctx context.Context, run, hash string, offset, size int64) ([]byte, error) {
	key, err := s.key(run, hash)
	if err != nil {
		return nil, err
	}
	return s.object(ctx, key).read(offset, size)
}

func (s *S3) object(ctx context.Context, key string) source {
	return source{where: s.url(key), hash: path.Base(key), copy: func(w io.Writer, offset, n int64) error {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		var o minio.GetObjectOptions
		if n > 0 {
			_ = o.SetRange(offset, offset+n-1) // it fails only for a range that is empty
		}
		body, _, _, err := minio.Core{Client: s.client}.GetObject(ctx, s.bucket, key, o)
		switch {
		case notFound(err):
			return errMissing(s.url(key))
		case minio.ToErrorResponse(err).StatusCode == http.StatusRequestedRangeNotSatisfiable:
			return nil
		case err == nil:
			defer body.Close()
			_, err = io.Copy(w, body)
		}
		return fault(err, "read %s", s.url(key))
	}}
}

// Delete implements Store.
func (s *S3) Delete(ctx context.Context, run string) error {
	dir, err := s.key(run)
	if err != nil {
		return err
	}
	return s.deleteUnder(ctx, dir)
}

func (s *S3) deleteUnder(ctx context.Context, dir string) error {
	var listing, removal error
	results, err := s.client.RemoveObjectsWithIter(ctx, s.bucket, func(yield func(minio.ObjectInfo) bool) {
		for object := range s.list(ctx, dir, "") {
			if listing = object.Err; listing != nil || !yield(object) {
				return
			}
		}
	}, minio.RemoveObjectsOptions{})
	if err == nil {
		for result := range results {
			removal = cmp.Or(removal, result.Err)
		}
	}
	return fault(errors.Join(err, listing, removal, ctx.Err()), "delete %s", s.url(dir))
}

// maxFetches bounds the requests that one read makes at once.
const maxFetches = 16

// getAll returns nil for each object that is not there.
func (s *S3) getAll(ctx context.Context, keys []string) ([][]byte, error) {
	objects := make([][]byte, len(keys))
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(maxFetches)
	for i, key := range keys {
		g.Go(func() (err error) {
			if objects[i], err = s.get(ctx, key); notFound(err) {
				return nil
			}
			return err
		})
	}
	return objects, g.Wait()
}
