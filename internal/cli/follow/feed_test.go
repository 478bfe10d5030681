package follow

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/view"
)

// quickRun serves a run in which a session, its verdict and the next session all happen between two requests.
func quickRun(t *testing.T, before int64) *apiclient.Client {
	var requests atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		happened := requests.Add(1) > before
		var reply any = struct{}{}
		switch name := path.Base(r.URL.Path); {
		case !happened:
		case name == "manifest":
			reply = view.Manifest{Sessions: []view.Session{{TaskID: "t1", Outcome: "ok"}, {TaskID: "t3", Outcome: "ok"}}}
		case name == "log" && r.FormValue("page_token") == "":
			reply = view.Log{Entries: []view.LogEntry{{Time: time.Unix(2, 0), Task: "t1"}}, Cursor: "end"}
		case name == "log":
			reply = view.Log{Cursor: "end"}
		default:
			if n, _ := strconv.Atoi(path.Base(path.Dir(r.URL.Path))[1:]); r.FormValue("after")+r.Header.Get("Last-Event-ID") == "" {
				fmt.Fprintf(w, "id: 1\nevent: chunk\ndata: {\"time\": %q}\n\n", time.Unix(int64(n), 0).Format(time.RFC3339))
			}
			fmt.Fprint(w, "event: end\ndata: {}\n\n")
			return
		}
		assert.NoError(t, json.NewEncoder(w).Encode(reply))
	}))
	t.Cleanup(server.Close)
	return apiclient.New(server.URL, "")
}

func TestAVerdictIsReadBetweenItsSessionAndTheNext(t *testing.T) {
	for before := range int64(4) {
		c, f := quickRun(t, before), feed{run: "r", transcripts: true, tasks: map[string]*transcript{}}
		var order []int64
		for _, f.stale = range []bool{true, false, false, true, true} {
			items, err := f.read(t.Context(), c)
			require.NoError(t, err)
			for _, item := range items {
				order = append(order, item.Time.Unix())
			}
		}
		assert.Equal(t, []int64{1, 2, 3}, order, "after %d requests", before)
	}
}
