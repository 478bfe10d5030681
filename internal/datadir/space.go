package datadir

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/rs/zerolog"

	"github.com/trellis-flow/trellis/internal/clock"
)

const (
	// reserveFile holds space that a deletion can use once the disk is full.
	reserveFile = "reserve"
	reserveSize = 32 << 20
	// minFree is the space below which a disk counts as full.
	minFree       = 1 << 20
	spaceInterval = time.Second
	// deletionTime is how long the reserve's space is left free once it has been given up.
	deletionTime = time.Minute
)

// free returns the bytes that can still be written, if the file system says.
func (d *Dir) free() (bytes int64, known bool) {
	var fs syscall.Statfs_t
	if syscall.Statfs(d.Path, &fs) != nil || fs.Blocks == 0 {
		return 0, false
	}
	if fs.Files > 0 && fs.Ffree == 0 {
		return 0, true
	}
	blocks := fs.Bavail
	if os.Geteuid() == 0 {
		blocks = fs.Bfree
	}
	return int64(blocks) * int64(fs.Bsize), true //nolint:unconvert // its type depends on the system
}

// CheckSpace fails while the directory's disk is full.
func (d *Dir) CheckSpace() error {
	if free, known := d.free(); known && free < minFree {
		return fmt.Errorf("the disk of the data directory %s is full; free some space, for instance by deleting runs with `trellis rm`", d.Path)
	}
	return nil
}

// FreeReserve gives up the reserve if the disk is full.
func (d *Dir) FreeReserve() {
	d.reserving.Lock()
	defer d.reserving.Unlock()
	if d.CheckSpace() != nil {
		_ = os.Remove(filepath.Join(d.Path, reserveFile)) // there may be none
		d.freed = time.Now()
	}
}

// KeepReserve holds space in reserve, and logs when the disk is full, until ctx ends.
func (d *Dir) KeepReserve(ctx context.Context, log zerolog.Logger) {
	for full := false; ctx.Err() == nil; _ = clock.Sleep(ctx, spaceInterval) {
		err := d.CheckSpace()
		if err != nil && !full {
			log.Error().Err(err).Msg("runs cannot go on")
		}
		if full = err != nil; !full {
			if err := d.growReserve(); err != nil {
				log.Debug().Err(err).Msg("cannot hold space in reserve")
			}
		}
	}
}

// growReserve takes at most half of the space, so that the reserve never fills the disk itself.
func (d *Dir) growReserve() error {
	d.reserving.Lock()
	defer d.reserving.Unlock()
	if time.Since(d.freed) < deletionTime {
		return nil
	}
	f, err := os.OpenFile(filepath.Join(d.Path, reserveFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	free, _ := d.free()
	if more := min(reserveSize, (free+info.Size())/2-minFree) - info.Size(); more > 0 {
		_, err = io.CopyN(f, rand.Reader, more) // a file system may compress zeros away
	}
	return err
}
