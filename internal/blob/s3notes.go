package blob

import (
	"cmp"
	"context"
	"crypto/rand"
	"path"
	"sync"
	"time"

	"github.com/minio/minio-go/v7"
)

// Hosts read the notes several times a second, and a LIST costs over ten times what a GET does. So whoever
// adds a note then rewrites one object, the stamp, and a reader lists the notes again only if that has changed.
const (
	stampName = ".notes-stamp"
	// relistAfter bounds how long a note is overlooked whose writer left the stamp alone, as earlier releases do.
	relistAfter = 30 * time.Second
)

// noteIndex is what this process knows of which notes there are.
type noteIndex struct {
	maxAge time.Duration
	// stamped holds the names of the notes that this process has added.
	stamped sync.Map

	mu   sync.Mutex
	last noteListing
}

// noteListing was made after its stamp was read, so it has every note that was added under that stamp.
type noteListing struct {
	keys  []string
	stamp string
	at    time.Time
}

// SetNote implements Store.
func (s *S3) SetNote(ctx context.Context, name string, data []byte) error {
	key, err := s.key(notes, name)
	switch {
	case err != nil:
		return err
	case data == nil:
		s.index.stamped.Delete(name)
		return fault(s.client.RemoveObject(ctx, s.bucket, key, minio.RemoveObjectOptions{}), "remove %s", s.url(key))
	}
	err = s.put(ctx, key, data, minio.PutObjectOptions{})
	if _, stamped := s.index.stamped.Load(name); err == nil && !stamped {
		if err = s.put(ctx, path.Join(s.prefix, stampName), []byte(rand.Text()), minio.PutObjectOptions{}); err == nil {
			s.index.stamped.Store(name, true)
		}
	}
	return fault(err, "store %s", s.url(key))
}

// Notes implements Store.
func (s *S3) Notes(ctx context.Context) (map[string][]byte, error) {
	dir := path.Join(s.prefix, notes)
	stamp, err := s.get(ctx, path.Join(s.prefix, stampName))
	if err != nil && !notFound(err) {
		return nil, fault(err, "read %s", s.url(dir))
	}
	s.index.mu.Lock()
	listing := s.index.last
	s.index.mu.Unlock()
	if listing.stamp != string(stamp) || time.Since(listing.at) >= s.index.maxAge {
		listing = noteListing{stamp: string(stamp), at: time.Now()}
		if listing.keys, err = s.listKeys(ctx, dir); err != nil {
			return nil, err
		}
		s.index.mu.Lock()
		s.index.last = listing
		s.index.mu.Unlock()
	}
	return s.getByName(ctx, dir, listing.keys)
}

// listKeys fails if ctx ends, at which the library's listing stops short without an error.
func (s *S3) listKeys(ctx context.Context, dir string) (keys []string, err error) {
	for object := range s.list(ctx, dir, "") {
		if err = object.Err; err != nil {
			break
		}
		keys = append(keys, object.Key)
	}
	return keys, fault(cmp.Or(err, ctx.Err()), "list %s", s.url(dir))
}

// getByName leaves out the objects that have gone.
func (s *S3) getByName(ctx context.Context, dir string, keys []string) (map[string][]byte, error) {
	texts, err := s.getAll(ctx, keys)
	found := map[string][]byte{}
	for i, text := range texts {
		if text != nil {
			found[path.Base(keys[i])] = text
		}
	}
	return found, fault(cmp.Or(err, ctx.Err()), "read %s", s.url(dir))
}
