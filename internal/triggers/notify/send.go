package notify

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/view"
)

// sender follows no redirection, which would turn the message into a GET that seems to succeed.
var sender = &http.Client{Timeout: 10 * time.Second, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

// Send implements triggers.Notifier.
func (s *Service) Send(ctx context.Context, n protocol.Notification) (time.Duration, error) {
	c, problems := read(n.Channel, s.Rows[n.Channel], s.Values.Secrets)
	if len(problems) > 0 {
		return 0, errors.New(problems[0].Text)
	}
	wait, err := c.post(ctx, n.ID, newMessage(n, s.Dashboard()))
	if err != nil && ctx.Err() == nil {
		err = errors.New(s.Values.Secrets.Mask(err.Error()))
		s.Log.Warn().Str("channel", n.Channel).Str("notification", n.ID).Str("run", n.Run).Err(err).Msg("a notification was not taken")
	}
	return wait, err
}

// Test sends one notification to a channel of this host, once.
func (s *Service) Test(ctx context.Context, name string) error {
	if _, ok := s.Rows[name]; !ok {
		return view.Errorf(view.CodeNotFound, "this host has no [notify.%s] in its settings; it has %s",
			name, cmp.Or(strings.Join(slices.Sorted(maps.Keys(s.Rows)), ", "), "no channel"))
	}
	n := protocol.Notification{ID: "msg_" + strings.ToLower(rand.Text()), Channel: name, Notice: machine.Notice{Type: testNotice, Title: "Test"}}
	if _, err := s.Send(ctx, n); err != nil {
		return view.Errorf(view.CodeChannelFailed, "channel %s did not take the test: %v", name, err)
	}
	return nil
}

// errorCode is a reply such as Slack's. Any other may quote the URL.
var errorCode = regexp.MustCompile(`^[a-z]+(_[a-z]+)+$`)

func (c channel) post(ctx context.Context, id string, m message) (retryAfter time.Duration, _ error) {
	body, err := m.encode(c.format)
	if err != nil {
		return 0, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url, bytes.NewReader(body))
	if err != nil {
		return 0, errors.New("its URL is malformed")
	}
	now := time.Now()
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "Trellis")
	request.Header.Set(standardwebhooks.HeaderWebhookID, id)
	request.Header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	if c.signer != nil {
		signature, err := c.signer.Sign(id, now, body)
		if err != nil {
			return 0, err
		}
		request.Header.Set(standardwebhooks.HeaderWebhookSignature, signature)
	}
	reply, err := sender.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return 0, fmt.Errorf("its server cannot be reached: %w", failed.Err)
	} else if err != nil {
		return 0, err
	}
	defer reply.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(reply.Body, 64)) // the status is what counts
	if reply.StatusCode/100 == 2 {
		return 0, nil
	}
	status := fmt.Sprintf("%d %s", reply.StatusCode, http.StatusText(reply.StatusCode))
	if text = bytes.TrimSpace(text); errorCode.Match(text) && !strings.Contains(c.url, string(text)) {
		status += ": " + string(text)
	}
	seconds, _ := strconv.ParseUint(reply.Header.Get("Retry-After"), 10, 16) // a date is left to the back-off
	return min(time.Duration(seconds)*time.Second, time.Hour), errors.New("its server replied " + status)
}
