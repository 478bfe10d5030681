// Package apiclient is a Go client for the REST API. What the server refuses
// comes back as a *view.Error; a server that cannot be reached, as ErrUnreachable.
package apiclient

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/trellis-flow/trellis/internal/view"
)

// ErrUnreachable is wrapped by the error for a connection that could not be made or was cut.
var ErrUnreachable = errors.New("cannot reach the server")

// Client calls one server. It is safe for concurrent use, and sets no time limit of its own.
type Client struct {
	base  string
	token string
}

// New returns a client for the server at base, such as "http://127.0.0.1:7420".
func New(base, token string) *Client {
	return &Client{base: strings.TrimSuffix(base, "/"), token: token}
}

// path joins escaped elements.
func path(elems ...string) string {
	var b strings.Builder
	for _, e := range elems {
		b.WriteString("/" + url.PathEscape(e))
	}
	return b.String()
}

// query encodes a page and the pairs of names and values whose value is not empty.
func query(page view.Page, pairs ...string) string {
	if page.Limit != 0 {
		pairs = append(pairs, "limit", strconv.Itoa(page.Limit))
	}
	pairs = append(pairs, "page_token", page.Token)
	values := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			values.Set(pairs[i], pairs[i+1])
		}
	}
	if len(values) == 0 {
		return ""
	}
	return "?" + values.Encode()
}

// send returns the body of a successful reply, which the caller closes.
func (c *Client) send(ctx context.Context, method, target string, body any) (*http.Response, error) {
	var payload bytes.Buffer
	if body != nil {
		enc := json.NewEncoder(&payload)
		enc.SetEscapeHTML(false)
		if err := enc.Encode(body); err != nil {
			return nil, fmt.Errorf("encoding the request: %w", err)
		}
	}
	req, err := http.NewRequestWithContext(ctx, method, c.base+"/api"+target, &payload)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Authorization", "Bearer "+c.token)
	req.Header.Set("Content-Type", "application/json")
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, c.lost(ctx, errors.Unwrap(err))
	}
	if resp.StatusCode < http.StatusMultipleChoices {
		return resp, nil
	}
	defer resp.Body.Close()
	refusal := &view.Error{Status: resp.StatusCode}
	if json.NewDecoder(resp.Body).Decode(refusal) != nil || refusal.Code == "" {
		return nil, fmt.Errorf("%w at %s: the reply, %s, is not from Trellis", ErrUnreachable, c.base, resp.Status)
	}
	return nil, refusal
}

func (c *Client) lost(ctx context.Context, cause error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return fmt.Errorf("%w at %s: %w", ErrUnreachable, c.base, cause)
}

func call[T any](ctx context.Context, c *Client, method, target string, body any) (T, error) {
	resp, err := c.send(ctx, method, target, body)
	if err != nil {
		return *new(T), err
	}
	defer resp.Body.Close()
	return decode[T](ctx, c, resp)
}

func decode[T any](ctx context.Context, c *Client, resp *http.Response) (reply T, _ error) {
	data, err := io.ReadAll(resp.Body)
	if err != nil {
		return reply, c.lost(ctx, err)
	}
	if resp.StatusCode == http.StatusNoContent {
		return reply, nil
	}
	if err := json.Unmarshal(data, &reply); err != nil {
		return reply, fmt.Errorf("%w at %s: the reply is not from Trellis: %w", ErrUnreachable, c.base, err)
	}
	return reply, nil
}

func get[T any](ctx context.Context, c *Client, target string) (T, error) {
	return call[T](ctx, c, http.MethodGet, target, nil)
}
