package blob

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"path"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/minio/minio-go/v7"

	"github.com/trellis-flow/trellis/internal/wire"
)

// An object cannot grow, so a stream in S3 is a sequence of objects, its segments, numbered from 0
// with no gap. A writer takes the next number with a write that fails if another host was
// quicker. So all readers see one order, and a segment that is absent is the stream's end.

// transcriptInterval is the least time between two segments of a transcript, which would otherwise get one for each token.
const transcriptInterval = 250 * time.Millisecond

func segmentKey(dir string, n int) string { return fmt.Sprintf("%s/%010d", dir, n) }

// streamWriter makes one segment of all that this process appends while the one before is being written.
type streamWriter struct {
	// writing is held by the batch that is being written, and guards next and written.
	writing sync.Mutex
	next    int
	written time.Time
	// open is the batch that waits to be written. S3.mu guards it.
	open *batch
}

type batch struct {
	data []byte
	done chan struct{}
	err  error
}

// Append implements Store.
func (s *S3) Append(ctx context.Context, run, stream string, lines ...[]byte) error {
	dir, err := s.key(run, stream)
	if err != nil || len(lines) == 0 {
		return err
	}
	s.mu.Lock()
	w, ok := s.writers.Get(dir)
	if !ok {
		w = &streamWriter{}
		s.writers.Add(dir, w)
	}
	if w.open == nil {
		w.open = &batch{done: make(chan struct{})}
		// The batch holds the lines of others too, so it outlasts this caller.
		go s.flush(context.WithoutCancel(ctx), w, dir, strings.HasPrefix(stream, wire.TranscriptStream("")))
	}
	b := w.open
	for _, line := range lines {
		b.data = append(append(b.data, line...), '\n')
	}
	s.mu.Unlock()

	select {
	case <-b.done:
		return fault(b.err, "append to %s", s.url(dir))
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *S3) flush(ctx context.Context, w *streamWriter, dir string, paced bool) {
	w.writing.Lock()
	defer w.writing.Unlock()
	if paced {
		time.Sleep(time.Until(w.written.Add(transcriptInterval)))
	}
	s.mu.Lock()
	b := w.open
	w.open = nil
	s.mu.Unlock()

	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	w.next, b.err = s.extend(ctx, dir, w.next, b.data)
	w.written = time.Now()
	close(b.done)
}

// extend adds a segment, whose number is thought to be n, and returns the number after it.
func (s *S3) extend(ctx context.Context, dir string, n int, data []byte) (int, error) {
	if n > 0 {
		if _, err := s.client.StatObject(ctx, s.bucket, segmentKey(dir, n-1), minio.StatObjectOptions{}); notFound(err) {
			n = 0 // the run was deleted, and this is another with its id
		} else if err != nil {
			return n, err
		}
	}
	for nonce := rand.Text(); ; {
		won, err := s.create(ctx, segmentKey(dir, n), nonce, data)
		if err != nil {
			return n, err
		}
		if won {
			return n + 1, nil
		}
		last := segmentKey(dir, n)
		for object := range s.list(ctx, dir, last) {
			if last = object.Key; object.Err != nil {
				return n, object.Err
			}
		}
		taken, err := strconv.Atoi(path.Base(last))
		if err != nil {
			return n, fmt.Errorf("%s was not written by Trellis; move it out of the blob store", s.url(last))
		}
		n = taken + 1
	}
}

// create writes an object unless there is one, and reports whether the one there now is this.
// The nonce tells a lost race from the repeat of a request whose reply was lost.
func (s *S3) create(ctx context.Context, key, nonce string, data []byte) (bool, error) {
	o := minio.PutObjectOptions{UserMetadata: map[string]string{"Nonce": nonce}}
	o.SetMatchETagExcept("*")
	for {
		err := s.put(ctx, key, data, o)
		if status := minio.ToErrorResponse(err).StatusCode; status != http.StatusPreconditionFailed && status != http.StatusConflict {
			return err == nil, err
		}
		info, err := s.client.StatObject(ctx, s.bucket, key, minio.StatObjectOptions{})
		if !notFound(err) {
			return info.UserMetadata["Nonce"] == nonce, err
		}
		time.Sleep(20 * time.Millisecond) // the other write is under way, or failed too
	}
}

// Check fails unless the bucket can be written, and its server refuses to overwrite an object when asked to.
func (s *S3) Check(ctx context.Context) error {
	key := path.Join(s.prefix, ".check", rand.Text())
	var overwritten bool
	_, err := s.create(ctx, key, "first", []byte("1"))
	if err == nil {
		overwritten, err = s.create(ctx, key, "second", []byte("2"))
	}
	if err == nil {
		err = s.client.RemoveObject(ctx, s.bucket, key, minio.RemoveObjectOptions{})
	}
	switch where := s.url(s.prefix) + " at " + s.client.EndpointURL().String(); {
	case errors.Is(err, errNoCredentials):
		return fmt.Errorf("cannot use the blob store %s: %w; mend one of those, or set TRELLIS_S3_ACCESS_KEY_ID and TRELLIS_S3_SECRET_ACCESS_KEY", where, err)
	case err != nil:
		return fmt.Errorf("cannot write to the blob store %s: %s; the bucket must exist, so check it, s3_endpoint, s3_region, "+
			"TRELLIS_S3_ACCESS_KEY_ID and TRELLIS_S3_SECRET_ACCESS_KEY", where, strings.TrimSuffix(err.Error(), "."))
	case overwritten:
		return fmt.Errorf("the blob store %s ignores conditional writes (If-None-Match), so hosts would overwrite each other's logs; "+
			"upgrade its server, or use a directory", where)
	}
	return nil
}

// Read implements Store. A cursor is a segment's number and a byte offset in it.
func (s *S3) Read(ctx context.Context, run, stream, cursor string, limit int) ([]Line, error) {
	dir, err := s.key(run, stream)
	if err != nil {
		return nil, err
	}
	var n, offset int
	if cursor != "" {
		if _, err := fmt.Sscanf(cursor, "%d.%d", &n, &offset); err != nil || n < 0 || offset < 0 || cursor != segmentCursor(n, offset) {
			return nil, fmt.Errorf("%q is %w", cursor, ErrCursor)
		}
	}
	var lines []Line
	// A reader at the end makes one request, and one far behind makes many at once.
	for width, size := 1, 0; len(lines) < limit; width = min(2*width, maxFetches, limit-len(lines)) {
		keys := make([]string, width)
		for i := range keys {
			keys[i] = segmentKey(dir, n+i)
		}
		segments, err := s.getAll(ctx, keys)
		if err != nil {
			return nil, fault(err, "read %s", s.url(dir))
		}
		for _, segment := range segments {
			if segment == nil {
				return lines, nil
			}
			if offset >= len(segment) || offset > 0 && segment[offset-1] != '\n' {
				return nil, fmt.Errorf("%q is %w", cursor, ErrCursor)
			}
			for line := range bytes.Lines(segment[offset:]) {
				if offset += len(line); offset == len(segment) {
					n, offset = n+1, 0
				}
				lines = append(lines, Line{Data: bytes.TrimSuffix(line, []byte("\n")), Cursor: segmentCursor(n, offset)})
				if size += len(line); len(lines) == limit || size >= readBudget {
					return lines, nil
				}
			}
		}
	}
	return lines, nil
}

func segmentCursor(n, offset int) string { return fmt.Sprintf("%d.%d", n, offset) }
