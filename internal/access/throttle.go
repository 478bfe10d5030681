package access

import (
	"math"
	"net/netip"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/time/rate"

	"github.com/trellis-flow/trellis/internal/view"
)

// How many wrong tokens a host takes at once, and how often after that: from one address, and from all together.
// The second limit holds for a guesser who has many addresses, as every user of the machine does on loopback.
const (
	addressBurst, addressInterval = 10, 6 * time.Second
	hostBurst, hostInterval       = 100, time.Second
)

// use is what a token is shown for.
type use int

const (
	useAPI use = iota
	useMetrics
	useSignIn
)

// attempt is one showing of a token.
type attempt struct {
	// from is a request's RemoteAddr. What a header says of the address is the guesser's own word.
	from, token string
	use         use
}

// throttle limits the rate at which tokens can be guessed.
type throttle struct {
	mu        sync.Mutex
	host      *rate.Limiter
	addresses *lru.Cache[netip.Prefix, *rate.Limiter]
	// refused has the wrong bearer tokens that were counted, as digests. A script that repeats a stale one guesses nothing, and locks nobody out.
	refused *lru.Cache[attempt, struct{}]
}

func newThrottle() *throttle {
	t := &throttle{host: rate.NewLimiter(rate.Every(hostInterval), hostBurst)}
	t.addresses, _ = lru.New[netip.Prefix, *rate.Limiter](4096) // fails only for a size below 1
	t.refused, _ = lru.New[attempt, struct{}](1024)
	return t
}

// try counts an attempt if it is wrong. Past the limit it refuses a right one too, or its reply would tell them apart.
func (t *throttle) try(a attempt, right bool, now time.Time) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	guess := attempt{token: digest(a.token), use: a.use}
	if _, again := t.refused.Get(guess); again {
		return nil
	}
	source := network(a.from)
	address, known := t.addresses.Get(source)
	if !known {
		address = rate.NewLimiter(rate.Every(addressInterval), addressBurst)
	}
	if seconds := math.Ceil(max(secondsUntilFree(address, now), secondsUntilFree(t.host, now))); seconds > 0 {
		e := view.Errorf(view.CodeThrottled, "too many wrong tokens have been tried; check yours, and try again in %.0f s", seconds)
		e.RetryAfter = int(seconds)
		return e
	}
	if !right {
		address.AllowN(now, 1)
		t.host.AllowN(now, 1)
		t.addresses.Add(source, address)
		if a.use != useSignIn {
			t.refused.Add(guess, struct{}{})
		}
	}
	return nil
}

func secondsUntilFree(l *rate.Limiter, now time.Time) float64 {
	return (1 - l.TokensAt(now)) / float64(l.Limit())
}

// network returns an IPv4 address, or the /64 of an IPv6 one, since one machine may have all of that.
func network(remoteAddr string) netip.Prefix {
	peer, _ := netip.ParseAddrPort(remoteAddr) // those that have no address count as one
	address := peer.Addr().Unmap()
	prefix, _ := address.Prefix(min(address.BitLen(), 64))
	return prefix
}
