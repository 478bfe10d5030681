package hosttest

import (
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
)

// Chat stands in for a chat server, on loopback.
type Chat struct {
	// URL has a path that stands for a secret.
	URL string

	mu     sync.Mutex
	status int
	posts  []Post
}

// Post is a request that a Chat has had, with the status of its reply.
type Post struct {
	Header http.Header
	Body   string
	Status int
}

// ChatPath ends the URL of every Chat.
const ChatPath = "/services/T0/B0/unguessable"

// NewChat returns a Chat that takes every message.
func NewChat(tb testing.TB) *Chat {
	c := &Chat{status: http.StatusOK}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil { // its sender was killed
			return
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.posts = append(c.posts, Post{r.Header, string(body), c.status})
		w.Header().Set("Location", "/elsewhere")
		w.Header().Set("Retry-After", "1")
		http.Error(w, "POST "+r.URL.Path, c.status) // as some servers quote it
	}))
	tb.Cleanup(server.Close)
	c.URL = server.URL + ChatPath
	return c
}

// Reply sets the status of its replies.
func (c *Chat) Reply(status int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.status = status
}

// Posts returns the requests whose bodies hold all of some texts, oldest first.
func (c *Chat) Posts(texts ...string) []Post {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(c.posts), func(p Post) bool {
		return slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(p.Body, text) })
	})
}

// Taken is Posts without those that it refused.
func (c *Chat) Taken(texts ...string) []Post {
	return slices.DeleteFunc(c.Posts(texts...), func(p Post) bool { return p.Status != http.StatusOK })
}
