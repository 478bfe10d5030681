package blob_test

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"
	"google.golang.org/protobuf/proto"

	"github.com/trellis-flow/trellis/internal/blob"
)

// suite is what every Store must do. Each call of open is another host's view of the same store, and overwrite goes behind its back.
func suite(t *testing.T, open func() blob.Store, overwrite func(name string, data []byte) error) {
	t.Run("damage", func(t *testing.T) { testDamage(t, open(), overwrite) })
	for name, test := range map[string]func(t *testing.T, a, b blob.Store){
		"blobs": testBlobs, "streams": testStreams, "writers": testWritersOnTwoHosts, "deletion": testDeletion,
		"notes": testNotes, "tables": testTables, "names": testNames, "budget": testReadsAreBounded, "lists": testLists,
	} {
		t.Run(name, func(t *testing.T) { test(t, open(), open()) })
	}
}

func readAll(t *testing.T, s blob.Store, run, stream, cursor string, limit int) (all []string, end string) {
	t.Helper()
	for {
		lines, err := s.Read(t.Context(), run, stream, cursor, limit)
		require.NoError(t, err)
		require.LessOrEqual(t, len(lines), limit)
		if len(lines) == 0 {
			return all, cursor
		}
		for _, line := range lines {
			all, cursor = append(all, string(line.Data)), line.Cursor
		}
	}
}

func add(t *testing.T, s blob.Store, run, stream string, lines ...string) {
	t.Helper()
	assert.NoError(t, s.Append(t.Context(), run, stream, bytes.Fields([]byte(strings.Join(lines, " ")))...))
}

func testLists(t *testing.T, a, b blob.Store) {
	ctx := t.Context()
	hash, err := a.Put(ctx, "List-7", []byte("data"))
	require.NoError(t, err)
	add(t, a, "List-7", "log", "1")
	add(t, a, "List-7", "log", "2")
	add(t, a, "List-7", "log2", "3")
	names, err := b.Names(ctx)
	require.NoError(t, err)
	assert.Contains(t, names, "List-7")

	list := func(run string) (found []string) {
		items, err := b.List(ctx, run)
		require.NoError(t, err)
		for _, item := range items {
			assert.WithinDuration(t, time.Now(), item.Written, time.Hour)
			found = append(found, fmt.Sprint(item.Name, " ", item.Blob, item.Stream))
		}
		return found
	}
	assert.ElementsMatch(t, []string{hash + " true false", "log false true", "log2 false true"}, list("List-7"))
	assert.Empty(t, list("List"))
	for _, name := range []string{hash, "log", "log"} {
		require.NoError(t, a.Remove(ctx, "List-7", name))
	}
	assert.Equal(t, []string{"log2 false true"}, list("List-7"))
}

func testBlobs(t *testing.T, a, b blob.Store) {
	ctx := t.Context()
	data := bytes.Repeat([]byte("0123456789"), 2<<20)
	size := int64(len(data))
	hash, err := a.Put(ctx, "blobs", data)
	require.NoError(t, err)
	again, err := b.Put(ctx, "blobs", data)
	require.NoError(t, err)
	assert.Equal(t, hash, again)
	for _, part := range [][2]int64{{0, size}, {0, 1}, {3, 4}, {size - 1, 1}, {5, 0}} {
		got, err := b.Get(ctx, "blobs", hash, part[0], part[1])
		require.NoError(t, err)
		assert.True(t, bytes.Equal(data[part[0]:][:part[1]], got), "part %v", part)
	}
	for _, part := range [][2]int64{{size - 1, 2}, {size, 1}, {-1, 1}} {
		_, err = b.Get(ctx, "blobs", hash, part[0], part[1])
		require.ErrorIs(t, err, blob.ErrMissing, "part %v", part)
	}
	_, err = b.Get(ctx, "another", hash, 0, 1)
	require.ErrorIs(t, err, blob.ErrMissing)
	assert.ErrorContains(t, err, "another/"+hash)
}

func testDamage(t *testing.T, s blob.Store, overwrite func(string, []byte) error) {
	ctx := t.Context()
	for name, damage := range map[string]func([]byte) []byte{
		"altered": func(b []byte) []byte { return slices.Concat(b[:50_000], []byte("oops"), b[50_004:]) },
		"cut":     func(b []byte) []byte { return b[:50_002] },
		"emptied": func([]byte) []byte { return nil },
	} {
		data := bytes.Repeat([]byte(rand.Text()), 4000)
		hash, err := s.Put(ctx, "damage", data)
		require.NoError(t, err)
		for range 2 { // before and after the blob has been read whole
			require.NoError(t, overwrite("damage/"+hash, damage(data)))
			parts := [][2]int64{{49_000, 2000}, {0, int64(len(data))}, {50_003, 1}}
			for _, part := range parts {
				_, err = s.Get(ctx, "damage", hash, part[0], part[1])
				require.True(t, blob.Unavailable(err), "%s %v: %v", name, part, err)
				require.Regexp(t, "blob is damaged: .*damage/"+hash, err.Error())
			}
			_, err = s.Put(ctx, "damage", data)
			require.NoError(t, err)
			for _, part := range parts {
				got, err := s.Get(ctx, "damage", hash, part[0], part[1])
				require.NoError(t, err, name)
				require.Equal(t, data[part[0]:][:part[1]], got)
			}
		}
	}

	driver := blob.Payloads(s).Drivers[0]
	claims, err := driver.Store(converter.StorageDriverStoreContext{Context: ctx, Target: converter.StorageDriverWorkflowInfo{WorkflowID: "damage"}},
		[]*commonpb.Payload{{Data: []byte("yes")}})
	require.NoError(t, err)
	other, err := proto.Marshal(&commonpb.Payload{Data: []byte("no!")})
	require.NoError(t, err)
	require.NoError(t, overwrite("damage/"+claims[0].ClaimData["blob"], other))
	_, err = driver.Retrieve(converter.StorageDriverRetrieveContext{Context: ctx}, claims)
	require.ErrorContains(t, err, "blob is damaged")
}

func testStreams(t *testing.T, a, b blob.Store) {
	got, _ := readAll(t, b, "streams", "log", "", 10)
	assert.Empty(t, got)
	add(t, a, "streams", "log", "1", "2", "3")
	add(t, b, "streams", "log", `"é"`)
	add(t, a, "streams", "log", "5")
	add(t, a, "streams", "transcript-t1", "0")
	var end string
	for _, limit := range []int{1, 2, 100} {
		got, end = readAll(t, b, "streams", "log", "", limit)
		assert.Equal(t, []string{"1", "2", "3", `"é"`, "5"}, got)
	}
	add(t, b, "streams", "log", "6")
	got, _ = readAll(t, a, "streams", "log", end, 10)
	assert.Equal(t, []string{"6"}, got, "one host's cursor is good on another")
	for _, cursor := range []string{"x", "-1", "1.1.1", "../1"} {
		_, err := a.Read(t.Context(), "streams", "log", cursor, 0)
		assert.ErrorIs(t, err, blob.ErrCursor, cursor)
	}
}

// A reader that follows the stream must get just what one gets who comes afterwards.
func testWritersOnTwoHosts(t *testing.T, a, b blob.Store) {
	const writers, each = 8, 25
	var writing sync.WaitGroup
	defer writing.Wait()
	for w := range writers {
		writing.Go(func() {
			for i := range each {
				add(t, []blob.Store{a, b}[w%2], "writers", "log", fmt.Sprintf("[%d,%d]", w, i))
			}
		})
	}
	written := make(chan struct{})
	go func() {
		writing.Wait()
		close(written)
	}()
	var followed, more []string
	for cursor, last := "", false; !last; followed = append(followed, more...) {
		select {
		case <-written:
			last = true
		default:
		}
		more, cursor = readAll(t, a, "writers", "log", cursor, 7)
	}
	all, _ := readAll(t, b, "writers", "log", "", 1000)
	require.Len(t, all, writers*each)
	assert.Equal(t, all, followed)
	var next [writers]int
	for _, line := range all {
		var from [2]int
		require.NoError(t, json.Unmarshal([]byte(line), &from))
		require.Equal(t, next[from[0]], from[1], "a writer's lines are in order")
		next[from[0]]++
	}
}

func testDeletion(t *testing.T, a, b blob.Store) {
	ctx := t.Context()
	var hash string
	for _, run := range []string{"gone", "gone2"} {
		var err error
		hash, err = a.Put(ctx, run, []byte("x"))
		require.NoError(t, err)
		add(t, a, run, "log", "1")
		add(t, a, run, "log", "2")
	}
	require.NoError(t, b.Delete(ctx, "gone"))
	require.NoError(t, b.Delete(ctx, "gone"))
	_, err := a.Get(ctx, "gone", hash, 0, 1)
	require.ErrorIs(t, err, blob.ErrMissing)
	_, err = a.Get(ctx, "gone2", hash, 0, 1)
	require.NoError(t, err)

	add(t, a, "gone", "log", "3")
	got, _ := readAll(t, b, "gone", "log", "", 10)
	assert.Equal(t, []string{"3"}, got, "a run that takes the id starts afresh")
}

func testTables(t *testing.T, a, b blob.Store) {
	ctx := t.Context()
	var adding sync.WaitGroup
	winners := make(chan string, 16)
	for i := range cap(winners) {
		adding.Go(func() {
			added, err := []blob.Store{a, b}[i%2].AddRow(ctx, ".table", "ana", fmt.Append(nil, i))
			if assert.NoError(t, err) && added {
				winners <- fmt.Sprint(i)
			}
		})
	}
	adding.Wait()
	require.Len(t, winners, 1)
	won := []byte(<-winners)
	row, err := b.Row(ctx, ".table", "ana")
	require.NoError(t, err)
	assert.Equal(t, won, row)
	rows, err := a.Rows(ctx, ".table")
	require.NoError(t, err)
	assert.Equal(t, map[string][]byte{"ana": won}, rows)

	for range 2 {
		require.NoError(t, b.RemoveRow(ctx, ".table", "ana"))
	}
	for _, table := range []string{".table", ".absent"} {
		row, err = a.Row(ctx, table, "ana")
		require.NoError(t, err)
		assert.Nil(t, row)
	}
	_, err = a.Row(ctx, ".table", "../ana")
	assert.ErrorContains(t, err, "not a valid name")
}

func testNotes(t *testing.T, a, b blob.Store) {
	ctx := t.Context()
	notes, err := b.Notes(ctx)
	require.NoError(t, err)
	assert.Empty(t, notes)
	for _, change := range []struct {
		name string
		data []byte
	}{{"a", []byte("1")}, {"b", []byte("2")}, {"a", []byte("3")}, {"b", nil}, {"never", nil}} {
		require.NoError(t, a.SetNote(ctx, change.name, change.data))
	}
	notes, err = b.Notes(ctx)
	require.NoError(t, err)
	assert.Equal(t, map[string][]byte{"a": []byte("3")}, notes)
}

func testNames(t *testing.T, a, _ blob.Store) {
	for _, name := range []string{"", ".", "..", "../x", "a/b", "/abs"} {
		assert.ErrorContains(t, a.Append(t.Context(), "names", name, []byte("1")), "not a valid name", "%q", name)
		assert.ErrorContains(t, a.SetNote(t.Context(), name, nil), "not a valid name", "%q", name)
		assert.ErrorContains(t, a.Delete(t.Context(), name), "not a valid name", "%q", name)
	}
}

func testReadsAreBounded(t *testing.T, a, b blob.Store) {
	line := `"` + strings.Repeat("x", 3<<20) + `"`
	add(t, a, "budget", "log", line, line, line)
	lines, err := b.Read(t.Context(), "budget", "log", "", 10)
	require.NoError(t, err)
	require.Len(t, lines, 2)
	rest, _ := readAll(t, b, "budget", "log", lines[1].Cursor, 10)
	assert.Len(t, rest, 1)
}
