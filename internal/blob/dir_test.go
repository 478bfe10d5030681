package blob_test

import (
	"bytes"
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/wire"
)

func TestTornLineSpoilsNoOther(t *testing.T) {
	dir := t.TempDir()
	store := blob.Dir(dir)
	if err := store.Append(t.Context(), "r", "log", []byte("1"), []byte("2")); err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(dir, "r", "log.jsonl")
	whole, _ := os.ReadFile(path)
	if err := errors.Join(os.WriteFile(path, append(whole, `{"torn`...), 0o600), store.Append(t.Context(), "r", "log", []byte("3"))); err != nil {
		t.Fatal(err)
	}
	var got []byte
	for cursor := ""; ; {
		lines, err := store.Read(t.Context(), "r", "log", cursor, 1)
		if err != nil || len(lines) == 0 {
			if err != nil || string(got) != "123" {
				t.Errorf("read %s, %v", got, err)
			}
			return
		}
		got, cursor = append(got, lines[0].Data...), lines[0].Cursor
	}
}

func TestDir(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(dir, blob.IdentityDir), 0o700))
	suite(t, func() blob.Store { return blob.Mounted{Dir: blob.Dir(dir)} }, func(name string, data []byte) error {
		return os.WriteFile(filepath.Join(dir, name), data, 0o600)
	})
}

func TestADirectoryThatHasGoneIsNotMadeAnew(t *testing.T) {
	ctx, mountPoint := t.Context(), t.TempDir()
	for _, dir := range []string{filepath.Join(mountPoint, "renamed"), mountPoint} {
		s := blob.Mounted{Dir: blob.Dir(dir)}
		hash, put := s.Put(ctx, "r", []byte("1"))
		_, get := s.Get(ctx, "r", cmp.Or(hash, "absent"), 0, 1)
		_, read := s.Read(ctx, "r", "log", "", 1)
		_, notes := s.Notes(ctx)
		for i, err := range []error{put, get, read, notes, s.Append(ctx, "r", "log", []byte("1")), s.SetNote(ctx, "n", []byte("1")), s.Delete(ctx, "r")} {
			require.ErrorIs(t, err, blob.ErrFault, i)
			require.ErrorContains(t, err, dir+": its directory is gone", i)
		}
	}
	_, err := blob.Dir(filepath.Join(mountPoint, "renamed")).Put(ctx, "r", []byte("1"))
	require.ErrorIs(t, err, blob.ErrFault)
	made, err := os.ReadDir(mountPoint)
	require.NoError(t, err)
	require.Empty(t, made)
}

func TestSmallValuesShareABlobAndComeBackWhole(t *testing.T) {
	dir := t.TempDir()
	store := blob.Values{Store: blob.Dir(dir)}
	text := func(i int) wire.Value { return wire.Text(strings.Repeat(strconv.Itoa(i), 200)) }
	values := make([]*wire.Value, 100)
	for i := range values {
		values[i] = new(text(i))
	}
	if err := store.Shrink(t.Context(), "r", wire.InlineLimit, values...); err != nil {
		t.Fatal(err)
	}
	if files, _ := os.ReadDir(filepath.Join(dir, "r")); len(files) != 1 || values[0].JSON != nil {
		t.Fatalf("%d files; the first value is %+v", len(files), values[0])
	}
	for i, v := range values {
		if raw, err := store.Load(t.Context(), "r", *v); err != nil || !bytes.Equal(raw, text(i).JSON) {
			t.Fatalf("value %d came back as %s, %v", i, raw, err)
		}
	}
}

func TestIdsThatDifferInCaseGetDirectoriesThatDifferInMore(t *testing.T) {
	dir := t.TempDir()
	for _, run := range []string{"pr-7", "PR-7", "Pr-7"} {
		if _, err := blob.Dir(dir).Put(t.Context(), run, []byte("1")); err != nil {
			t.Fatal(err)
		}
	}
	names := map[string]bool{}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		names[strings.ToLower(entry.Name())] = true
	}
	if len(names) != 3 {
		t.Errorf("the directories are %v (%v)", names, err)
	}
}
