package prompt_test

import (
	"io"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/cli/console"
	"github.com/trellis-flow/trellis/internal/cli/prompt"
	"github.com/trellis-flow/trellis/internal/schema"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
)

func request[T any](t *testing.T, options ...string) view.Request {
	t.Helper()
	s, err := schema.ForForm(reflect.TypeFor[T]())
	require.NoError(t, err)
	return view.Request{Schema: s, Options: options}
}

func TestParse(t *testing.T) {
	colours, sizes := request[string](t, "Green", "grey"), request[string](t, "20", "1")
	for _, c := range []struct {
		r           view.Request
		typed, want string // An empty want is a refusal.
	}{
		{request[string](t), "42", `"42"`},
		{request[string](t), `"two\nlines"`, `"two\nlines"`},
		{request[string](t), "caf\xe9", ""},
		{request[bool](t), " Yes ", "true"},
		{request[bool](t), "", ""},
		{request[int64](t), "9007199254740993", "9007199254740993"},
		{request[int](t), "1.5", ""},
		{request[time.Duration](t), "1m30s", "90000000000"},
		{request[*time.Duration](t), "5m", "300000000000"},
		{request[time.Duration](t), "7", "7"},
		{request[time.Duration](t), "soon", ""},
		{request[int64](t), "5m", ""},
		{request[float64](t), "1,5", ""},
		{request[[]string](t), "a, b c", `["a","b c"]`},
		{request[any](t), "words", `"words"`},
		{colours, "green", `"Green"`},
		{colours, "2", `"grey"`},
		{colours, "gre", ""},
		{colours, "", ""},
		{sizes, "1", `"1"`},
		{sizes, "2", ""},
	} {
		got, err := prompt.Parse(c.r, c.typed)
		assert.Equal(t, c.want, string(got), c.typed)
		assert.Equal(t, c.want == "", err != nil, c.typed)
	}
}

func TestANestedFormIsReadInOrder(t *testing.T) {
	type form struct {
		Zip   string
		Inner struct{ OK bool }
		Note  string `json:",omitempty"`
		Age   int
	}
	d := console.New(strings.NewReader("\uFEFF01234\r\nn\r\n\r\n7"), io.Discard).BeginDialogue()
	got, err := prompt.Read(t.Context(), d, request[form](t))
	require.NoError(t, err)
	assert.JSONEq(t, `{"Zip": "01234", "Inner": {"OK": false}, "Age": 7}`, string(got))
	_, err = prompt.Read(t.Context(), d, request[form](t))
	require.ErrorIs(t, err, io.EOF)
}

func TestALinePipedAheadGrantsAPermissionOnlyInFull(t *testing.T) {
	permission, choice := request[string](t, "allow", "deny"), request[string](t, "allow", "deny")
	permission.Mode = wire.ModePermission
	for _, c := range []struct {
		r           view.Request
		piped, want string
	}{
		{permission, "failing tests:\n1\na\n", ""},
		{permission, "Allow\n", `"allow"`},
		{permission, "2\n", `"deny"`},
		{choice, "1\n", `"allow"`},
	} {
		got, _ := prompt.Read(t.Context(), console.New(strings.NewReader(c.piped), io.Discard).BeginDialogue(), c.r)
		assert.Equal(t, c.want, string(got), c.piped)
	}
}
