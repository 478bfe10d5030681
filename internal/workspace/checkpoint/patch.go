package checkpoint

import (
	"bufio"
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/trellis-flow/trellis/internal/view"
)

const (
	// A page ends with the file that takes its patches past pageBytes, or its paths past pagePaths, which git gets as arguments.
	pageBytes = 1 << 20
	pagePaths = 100 << 10
	// maxPatch is the largest patch in a page, and maxSinglePatch that of a file that is asked for by its path.
	maxPatch       = 8 << 20
	maxSinglePatch = 64 << 20
)

// patcher makes the patches of a diff, none larger than limit.
type patcher struct {
	store store
	trees Range
	limit int
}

// page returns as many of the files as a page holds, with their patches.
func (p patcher) page(ctx context.Context, files []file) ([]view.FileDiff, error) {
	for i, size := 0, 0; i < len(files); i++ {
		if size += len(files[i].from.path) + len(files[i].to.path); size > pagePaths {
			files = files[:i+1]
			break
		}
	}
	// A nil patch is one that is too large.
	patches, err := p.largeBinaries(ctx, files)
	if err == nil {
		err = p.read(ctx, files, patches, findRenames...)
	}
	if err != nil {
		return nil, err
	}
	page, size := []view.FileDiff{}, 0
	for _, f := range files {
		if size >= pageBytes {
			break
		}
		// Among a part of the files, git may have paired this one with another than it did among all.
		var options []string
		if f.status == 'R' {
			options = findRenames
		}
		if err := p.read(ctx, []file{f}, patches, options...); err != nil {
			return nil, err
		}
		shown := f.present()
		switch patch, ok := patches[f.pair]; {
		case !ok:
			shown.Omitted = "git gave no patch for it"
		case patch == nil:
			shown.Omitted = fmt.Sprintf("its patch is over %d MB", p.limit>>20)
		case utf8.Valid(patch):
			shown.Patch = string(patch)
		default:
			shown.Patch, shown.PatchBase64 = strings.ToValidUTF8(string(patch), "\uFFFD"), base64.StdEncoding.EncodeToString(patch)
		}
		page, size = append(page, shown), size+len(shown.Patch)+len(shown.PatchBase64)
	}
	return page, nil
}

// largeBinaries returns a nil patch for each binary file whose two versions are over the limit, so that git need not encode them.
func (p patcher) largeBinaries(ctx context.Context, files []file) (map[pair][]byte, error) {
	patches := map[pair][]byte{}
	files = slices.DeleteFunc(slices.Clone(files), func(f file) bool { return !f.binary || f.from.object == f.to.object })
	if len(files) == 0 {
		return patches, nil
	}
	var input strings.Builder
	for _, f := range files {
		input.WriteString(f.from.object + "\n" + f.to.object + "\n")
	}
	out, err := output(p.store.command(ctx, "cat-file", "--batch-check=%(objectsize)"), strings.NewReader(input.String()))
	sizes := make([]int, len(files))
	for i, line := range strings.Split(out, "\n") {
		size, _ := strconv.Atoi(line) // a side that does not exist is "missing"
		if sizes[i/2] += size; sizes[i/2] > p.limit {
			patches[files[i/2].pair] = nil
		}
	}
	return patches, err
}

// read adds those patches of the files that are lacking, until it has read a page's worth.
func (p patcher) read(ctx context.Context, files []file, patches map[pair][]byte, options ...string) error {
	var paths []string
	wanted := map[pair]bool{}
	for _, f := range files {
		if _, has := patches[f.pair]; !has {
			wanted[f.pair], paths = true, append(paths, f.from.path, f.to.path)
		}
	}
	if len(paths) == 0 {
		return nil
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	cmd := p.store.command(ctx, slices.Concat([]string{"diff-tree", "-r", "-z", "--raw", "--patch", "--binary"}, options,
		[]string{p.trees.From, p.trees.To, "--"}, slices.Compact(paths))...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return err
	}
	in, size := bufio.NewReaderSize(stdout, 64<<10), 0
	pairs, err := readPairs(in)
	for ; err == nil && len(pairs) > 0 && size < pageBytes; pairs = pairs[1:] {
		var patch []byte
		if patch, err = readPatch(in, pairs[0], p.limit); wanted[pairs[0]] {
			patches[pairs[0]], size = patch, size+len(patch)
		}
	}
	// Only git's exit, or the start of another patch, shows that the last one is whole.
	if _, end := in.Peek(1); end == nil {
		stop()
		_ = cmd.Wait()
	} else if failed := cmd.Wait(); failed != nil {
		return failure(cmd, failed, &stderr)
	}
	return err
}

// readPairs reads the list that comes before the patches, which an empty item ends.
func readPairs(in *bufio.Reader) ([]pair, error) {
	var list []string
	for {
		item, err := in.ReadString(0)
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		if len(item) <= 1 {
			pairs, _, err := parsePairs(list)
			return pairs, err
		}
		list = append(list, item[:len(item)-1])
	}
}

// readPatch reads the next patch, and returns nil if it is over the limit. No line of a patch's body can look like a header.
func readPatch(in *bufio.Reader, of pair, limit int) ([]byte, error) {
	const header = "diff --git "
	headers := 1
	if of.status == 'T' { // a deletion, and an addition of another type
		headers = 2
	}
	var patch []byte
	size := 0
	for lineStart := true; ; {
		if next, _ := in.Peek(len(header)); lineStart && string(next) == header {
			if headers == 0 {
				break
			}
			headers--
		}
		part, err := in.ReadSlice('\n')
		if size += len(part); size <= limit {
			patch = append(patch, part...)
		}
		if errors.Is(err, io.EOF) {
			break
		} else if lineStart = err == nil; err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return nil, err
		}
	}
	if headers > 0 {
		return nil, errOutput
	} else if size > limit {
		return nil, nil
	}
	return patch, nil
}
