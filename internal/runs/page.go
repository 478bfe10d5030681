package runs

import (
	"encoding/base64"
	"encoding/json"

	"github.com/trellis-flow/trellis/internal/view"
)

// maxPage is the most that one page holds, whatever is asked for.
const maxPage = 1000

func pageSize(p view.Page, usual int) int {
	if p.Limit <= 0 {
		return usual
	}
	return min(p.Limit, maxPage)
}

func errBadToken() *view.Error {
	return view.Errorf(view.CodeBadRequest, "invalid page token or position; pass one that this list returned, or leave it out to start from the beginning")
}

func writeToken[T cursor | requestCursor | closedCursor | diffCursor | int](position T) string {
	raw, _ := json.Marshal(position) //nolint:errchkjson // each of these types encodes
	return base64.RawURLEncoding.EncodeToString(raw)
}

// readToken returns the zero position for an empty token.
func readToken[T cursor | requestCursor | closedCursor | diffCursor | int](token string) (position T, err error) {
	if token == "" {
		return position, nil
	}
	raw, err := base64.RawURLEncoding.DecodeString(token)
	if err != nil || json.Unmarshal(raw, &position) != nil {
		return position, errBadToken()
	}
	return position, nil
}
