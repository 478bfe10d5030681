package blob

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
)

// Lister shows what a store holds. People may keep files of their own in its directory or bucket.
type Lister interface {
	// Names returns the ids and other names under which something may be filed.
	Names(ctx context.Context) ([]string, error)
	// List returns what is filed under a name.
	List(ctx context.Context, run string) ([]Item, error)
	// Remove removes one blob or stream that nobody writes any more, if it is there.
	Remove(ctx context.Context, run, name string) error
}

// Item is a blob, named by its hash, a stream, or something that is neither.
type Item struct {
	Name         string
	Blob, Stream bool
	Written      time.Time
}

var (
	// blobName also holds for the temporary file of a write that was cut short.
	blobName    = regexp.MustCompile(`^(?:[0-9a-f]{64}|\.[0-9a-f]{64}[0-9]+)$`)
	segmentName = regexp.MustCompile(`^[0-9]{10}$`)
)

// Names implements Lister.
func (d Dir) Names(context.Context) (names []string, _ error) {
	entries, err := os.ReadDir(string(d))
	for _, e := range entries {
		if name, _, _ := strings.Cut(e.Name(), "~"); e.IsDir() && dirName(name) == e.Name() {
			names = append(names, name)
		}
	}
	return names, fault(err, "list %s", d)
}

// List implements Lister.
func (d Dir) List(_ context.Context, run string) (items []Item, _ error) {
	dir, err := d.path(run)
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, e := range entries {
		info, failure := e.Info()
		if failure != nil {
			continue // it has just gone
		}
		name, stream := strings.CutSuffix(e.Name(), streamSuffix)
		regular := info.Mode().IsRegular()
		items = append(items, Item{Name: name, Blob: regular && blobName.MatchString(e.Name()), Stream: regular && stream, Written: info.ModTime()})
	}
	return items, fault(err, "list %s", dir)
}

// Remove implements Lister.
func (d Dir) Remove(_ context.Context, run, name string) error {
	path, err := d.path(run, name)
	if err != nil {
		return err
	}
	return fault(errors.Join(os.RemoveAll(path), os.RemoveAll(path+streamSuffix)), "delete")
}

// Names implements Lister.
func (m Mounted) Names(ctx context.Context) ([]string, error) {
	names, err := m.Dir.Names(ctx)
	return names, cmp.Or(m.check(), err)
}

// List implements Lister.
func (m Mounted) List(ctx context.Context, run string) ([]Item, error) {
	items, err := m.Dir.List(ctx, run)
	return items, cmp.Or(m.check(), err)
}

// Names implements Lister.
func (s *S3) Names(ctx context.Context) (names []string, _ error) {
	top := strings.TrimPrefix(s.prefix+"/", "/")
	for object := range s.client.ListObjectsIter(ctx, s.bucket, minio.ListObjectsOptions{Prefix: top}) {
		if object.Err != nil {
			return nil, fault(object.Err, "list %s", s.url(top))
		}
		if name, folder := strings.CutSuffix(strings.TrimPrefix(object.Key, top), "/"); folder {
			names = append(names, name)
		}
	}
	return names, ctx.Err()
}

// List implements Lister.
func (s *S3) List(ctx context.Context, run string) (items []Item, _ error) {
	dir, err := s.key(run)
	if err != nil {
		return nil, err
	}
	streams := map[string]int{} // the index of each
	for object := range s.list(ctx, dir, "") {
		if object.Err != nil {
			return nil, fault(object.Err, "list %s", s.url(dir))
		}
		name, segment, deeper := strings.Cut(strings.TrimPrefix(object.Key, dir+"/"), "/")
		item := Item{Name: name, Blob: !deeper && blobName.MatchString(name), Stream: segmentName.MatchString(segment), Written: object.LastModified}
		if i, ok := streams[name]; ok && item.Stream { // segments are listed in the order of writing
			items[i] = item
			continue
		} else if item.Stream {
			streams[name] = len(items)
		}
		items = append(items, item)
	}
	return items, ctx.Err()
}

// Remove implements Lister.
func (s *S3) Remove(ctx context.Context, run, name string) error {
	key, err := s.key(run, name)
	if err != nil {
		return err
	}
	if blobName.MatchString(name) {
		return fault(s.client.RemoveObject(ctx, s.bucket, key, minio.RemoveObjectOptions{}), "remove %s", s.url(key))
	}
	return s.deleteUnder(ctx, key)
}
