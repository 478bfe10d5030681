package console

import (
	"context"

	"golang.org/x/sys/unix"

	"github.com/trellis-flow/trellis/internal/clock"
)

// AwaitTab drops keys until a Tab is typed, and then begins a Dialogue that reads at once. The console must be Interactive.
func (c *Console) AwaitTab(ctx context.Context) (*Dialogue, error) {
	k := c.keys
	for held := false; ; {
		// A command in the background would be stopped for touching the terminal, which its shell has taken back.
		if group, err := unix.IoctlGetInt(k.fd, unix.TIOCGPGRP); err == nil && group != unix.Getpgrp() {
			if held = false; k.abandon(ctx) != nil {
				return nil, ctx.Err()
			}
			continue
		}
		if !held {
			if err := k.acquire(); err != nil {
				return nil, err
			}
			held = true
		}
		got, err := k.next(ctx, tick)
		if err != nil {
			k.release()
			return nil, err
		}
		if got.text == "\t" && !got.pasted {
			d := c.BeginDialogue()
			k.begun, d.prompted = false, true
			return d, nil
		}
	}
}

// abandon gives the terminal up without touching it, and waits a moment.
func (k *keyboard) abandon(ctx context.Context) error {
	k.mu.Lock()
	k.saved = nil
	k.mu.Unlock()
	return clock.Sleep(ctx, tick)
}
