package runs

import (
	"encoding/base64"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/view"
)

// A token comes from the caller, and part of it goes into a query for Temporal.
func FuzzPageToken(f *testing.F) {
	for _, seed := range []string{`{"t":1700000000000,"r":"a'b"}`, `{"p":{"c":true,"t":1}}`, `7`, `null`, `{`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		for _, token := range []string{string(content), base64.RawURLEncoding.EncodeToString(content)} {
			readsBack[int](t, token)
			for _, p := range []cursor{readsBack[cursor](t, token), readsBack[requestCursor](t, token).Cursor} {
				require.Regexp(t, `^[^']*('Running'[^']*)?'[0-9TZ:.-]+'\)?$`, p.term())
			}
		}
	})
}

func readsBack[T cursor | requestCursor | int](t *testing.T, token string) (none T) {
	position, err := readToken[T](token)
	if err != nil {
		require.Equal(t, view.CodeBadRequest, view.CodeOf(err))
		return none
	}
	again, err := readToken[T](writeToken(position))
	require.NoError(t, err)
	require.Equal(t, position, again)
	return position
}
