// Package hosttest starts real hosts for tests, in this process or as a
// subprocess, and drives them through the REST API. A call that goes wrong fails the test.
package hosttest

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/view"
)

// patience bounds every wait. It is for a test that hangs, not for one on a slow machine.
const patience = 3 * time.Minute

// Client drives one host.
type Client struct {
	API *apiclient.Client
	tb  testing.TB
}

// For returns a client that fails another test, such as a subtest.
func (c *Client) For(tb testing.TB) *Client { return &Client{API: c.API, tb: tb} }

func (c *Client) must(err error) {
	c.tb.Helper()
	if err != nil {
		c.tb.Fatal(err)
	}
}

func (c *Client) encode(v any) json.RawMessage {
	c.tb.Helper()
	if v == nil {
		return nil
	}
	raw, err := json.Marshal(v)
	c.must(err)
	return raw
}

// Until waits for a condition that no event announces.
func (c *Client) Until(what string, holds func() bool) {
	c.tb.Helper()
	deadline := time.Now().Add(patience)
	for pause := 5 * time.Millisecond; !holds(); pause = min(2*pause, 200*time.Millisecond) {
		if time.Now().After(deadline) {
			c.tb.Fatalf("gave up waiting until %s", what)
		}
		time.Sleep(pause)
	}
}

// Submit starts a run and returns its id. A nil input is none.
func (c *Client) Submit(workflow string, input any) string {
	c.tb.Helper()
	run, err := c.API.Submit(c.tb.Context(), workflow, view.Submission{Input: c.encode(input)})
	c.must(err)
	return run.ID
}

// Run returns a run as it is.
func (c *Client) Run(id string) view.Run {
	c.tb.Helper()
	run, err := c.API.Run(c.tb.Context(), id)
	c.must(err)
	return run
}

// Ended waits until a run has ended.
func (c *Client) Ended(id string) (run view.Run) {
	c.tb.Helper()
	c.Until("run "+id+" has ended", func() bool {
		var err error
		run, err = c.API.Wait(c.tb.Context(), id, 20*time.Second)
		c.must(err)
		return run.Status.Ended()
	})
	return run
}

// Output waits until a run has completed, and returns its output as JSON text.
func (c *Client) Output(id string) string {
	c.tb.Helper()
	run := c.Ended(id)
	if run.Output == nil {
		c.tb.Fatalf("run %s is %s: %+v\n%s", id, run.Status, run.Error, c.Log(id))
	}
	return string(run.Output)
}

// Questions waits until a run has at least n open requests, and returns them.
func (c *Client) Questions(id string, n int) (open []view.Request) {
	c.tb.Helper()
	c.Until("run "+id+" asks", func() bool {
		list, err := c.API.Requests(c.tb.Context(), view.RequestQuery{Run: id})
		c.must(err)
		if open = list.Requests; len(open) >= n {
			return true
		}
		if run := c.Run(id); run.Status.Ended() {
			c.tb.Fatalf("run %s is %s without asking: %+v", id, run.Status, run.Error)
		}
		return false
	})
	return open
}

// Answer answers a request.
func (c *Client) Answer(q view.Request, value any) {
	c.tb.Helper()
	_, err := c.API.Answer(c.tb.Context(), q.ID, c.encode(value))
	c.must(err)
}

// Tasks returns every task that q selects.
func (c *Client) Tasks(id string, q view.TaskQuery) (tasks []view.Task) {
	c.tb.Helper()
	for {
		list, err := c.API.Tasks(c.tb.Context(), id, q)
		c.must(err)
		tasks = append(tasks, list.Tasks...)
		if q.Token = list.NextPageToken; q.Token == "" {
			return tasks
		}
	}
}

// Log returns the first page of a run's work log, as text.
func (c *Client) Log(id string) string {
	c.tb.Helper()
	log, err := c.API.Log(c.tb.Context(), id, view.Page{})
	c.must(err)
	var text strings.Builder
	for _, e := range log.Entries {
		text.WriteString(e.Text + "\n")
	}
	return text.String()
}

// Deliver posts a body to a webhook's URL, with pairs of headers, and returns the reply's status and text.
func Deliver(ctx context.Context, url string, body []byte, headers ...string) (int, string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return 0, "", err
	}
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	request.Host = request.Header.Get("Host")
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	return reply.StatusCode, string(text), err
}

// GitHub returns the headers with which that forge sends a body.
func GitHub(secret, id, event string, body []byte) []string {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write(body)
	return []string{"X-GitHub-Delivery", id, "X-GitHub-Event", event, "X-Hub-Signature-256", "sha256=" + hex.EncodeToString(mac.Sum(nil))}
}
