package blob

import (
	"crypto/sha256"
	"encoding/hex"
	"hash/maphash"
	"io"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"
)

// A blob's name is the hash of all of it, but thousands of small values may share one. So a read of the
// whole leaves a checksum of each block, and a later read of a part fetches and checks only its own blocks.

const blockSize = 8 << 10

// checksums describe a blob that matched its hash. They are empty until one has.
type checksums struct {
	// mu is held while they are made, so that the branches of a fan-out read the whole only once.
	mu     sync.Mutex
	seed   maphash.Seed
	size   int64
	blocks []uint64
}

// verified is keyed by hash. An entry follows from its key alone, so it holds for every store and never goes stale.
var verified, _ = lru.New[string, *checksums](1024) // fails only for a size below 1

// source is a stored blob.
type source struct {
	where, hash string
	// copy writes n bytes from offset, or all if n is 0. It writes fewer if the blob is shorter.
	copy func(w io.Writer, offset, n int64) error
}

// read returns a part of the blob, or an error if that is not what was stored.
func (s source) read(offset, size int64) ([]byte, error) {
	if offset < 0 || size < 0 {
		return nil, errShort(s.where, offset, size)
	}
	sums, ok := verified.Get(s.hash)
	if !ok {
		sums = &checksums{seed: maphash.MakeSeed()}
		if offset > 0 { // or else the blob is probably not shared
			if rival, ok, _ := verified.PeekOrAdd(s.hash, sums); ok {
				sums = rival
			}
		}
	}
	sums.mu.Lock()
	if sums.blocks == nil {
		defer sums.mu.Unlock()
		return s.readWhole(sums, offset, size)
	}
	sums.mu.Unlock()
	return s.readBlocks(sums, offset, size)
}

func (s source) readWhole(sums *checksums, offset, size int64) ([]byte, error) {
	whole, part := sha256.New(), newScanner(sums.seed, offset, size)
	if err := s.copy(io.MultiWriter(whole, part), 0, 0); err != nil {
		return nil, err
	}
	if hex.EncodeToString(whole.Sum(nil)) != s.hash {
		return nil, damagedError(s.where)
	}
	if sums.size, sums.blocks = part.at, part.finish(); size > sums.size-offset {
		return nil, errShort(s.where, offset, size)
	}
	return part.kept, nil
}

func (s source) readBlocks(sums *checksums, offset, size int64) ([]byte, error) {
	if size > sums.size-offset {
		return nil, errShort(s.where, offset, size)
	}
	first := min(offset, sums.size-1) / blockSize
	from, to := first*blockSize, min(((offset+size)/blockSize+1)*blockSize, sums.size)
	part := newScanner(sums.seed, offset-from, size)
	if err := s.copy(part, from, to-from); err != nil {
		return nil, err
	}
	if part.at != to-from {
		return nil, damagedError(s.where)
	}
	for i, sum := range part.finish() {
		if sum != sums.blocks[int(first)+i] {
			return nil, damagedError(s.where)
		}
	}
	return part.kept, nil
}

// scanner sums the blocks that are written to it, and keeps size bytes from offset.
type scanner struct {
	offset, size, at int64
	kept             []byte
	block            maphash.Hash
	blocks           []uint64
}

func newScanner(seed maphash.Seed, offset, size int64) *scanner {
	s := &scanner{offset: offset, size: size, kept: make([]byte, 0, min(size, 64<<20))}
	s.block.SetSeed(seed)
	return s
}

func (s *scanner) Write(p []byte) (int, error) {
	wanted := p[min(max(s.offset-s.at, 0), int64(len(p))):]
	s.kept = append(s.kept, wanted[:min(s.size-int64(len(s.kept)), int64(len(wanted)))]...)
	for rest := p; len(rest) > 0; {
		n, _ := s.block.Write(rest[:min(len(rest), int(blockSize-s.at%blockSize))]) // it never fails
		if s.at, rest = s.at+int64(n), rest[n:]; s.at%blockSize == 0 {
			s.blocks = append(s.blocks, s.block.Sum64())
			s.block.Reset()
		}
	}
	return len(p), nil
}

func (s *scanner) finish() []uint64 {
	if s.at%blockSize == 0 {
		return s.blocks
	}
	return append(s.blocks, s.block.Sum64())
}

// intact reports whether the store has all of the blob, unchanged.
func (s source) intact() bool {
	whole := sha256.New()
	return s.copy(whole, 0, 0) == nil && hex.EncodeToString(whole.Sum(nil)) == s.hash
}
