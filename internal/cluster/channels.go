package cluster

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/trellis-flow/trellis/internal/protocol"
)

// A host's channels have a note of their own, which outlasts the host, so that what happens while it restarts is still sent.
const (
	channelsPrefix = "notify."
	channelsLife   = 24 * time.Hour
	channelsRenew  = time.Hour
)

// channelNote is an element of that note. It is an array, which a host that knows only the notes of hosts leaves alone.
type channelNote struct {
	protocol.Channel
	StoreID string    `json:"bond"`
	Until   time.Time `json:"until"`
}

func readChannels(texts map[string][]byte) map[string][]channelNote {
	byHost := map[string][]channelNote{}
	for name, text := range texts {
		var channels []channelNote
		if host, ok := strings.CutPrefix(name, channelsPrefix); ok && json.Unmarshal(text, &channels) == nil && len(channels) > 0 {
			byHost[host] = channels
		}
	}
	return byHost
}

// Channels returns those that hosts have had in the last day, by host. Of this host's, it returns those of its last start until it has announced itself.
func (r *Roster) Channels() map[string][]protocol.Channel {
	byHost := map[string][]protocol.Channel{}
	for host, notes := range r.others(time.Second).channels {
		for _, n := range notes {
			if n.StoreID == r.o.StoreID.Blob && time.Now().Before(n.Until) {
				byHost[host] = append(byHost[host], n.Channel)
			}
		}
	}
	return byHost
}

// DeclareChannels has the announcements name the host's channels, which may be none. It must not be called during Run.
func (a *Announcer) DeclareChannels(channels []protocol.Channel) {
	a.channels = append([]protocol.Channel{}, channels...)
}

func (a *Announcer) renewChannels(ctx context.Context) (err error) {
	if a.channels == nil || time.Since(a.channelsRenewed) < channelsRenew {
		return nil
	}
	var (
		notes []channelNote
		text  []byte
	)
	for _, c := range a.channels {
		notes = append(notes, channelNote{c, a.o.StoreID.Blob, time.Now().Add(channelsLife)})
	}
	if len(notes) > 0 {
		if text, err = json.Marshal(notes); err != nil {
			return err
		}
	}
	if err = a.o.Store.SetNote(ctx, channelsPrefix+a.o.ID, text); err == nil {
		a.channelsRenewed = time.Now()
	}
	return err
}

// Since returns when the host began that has been up longest, this one included.
func (r *Roster) Since() time.Time {
	times := []int64{r.began.UnixNano()}
	for _, n := range r.others(time.Second).notes {
		times = append(times, n.Began)
	}
	return time.Unix(0, slices.Min(times))
}

// DashboardURL returns that of some other host, or "".
func (r *Roster) DashboardURL() (url string) {
	for _, n := range r.others(time.Second).notes {
		url = max(url, n.URL)
	}
	return url
}
