package chaos

import (
	"context"
	"fmt"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/view"
)

// steer sends the held agent a message through the other host, and aims the faults that follow at the agent's own.
func steer(c *cluster, at *target) func() {
	word, other := fmt.Sprintf("%s/word-%d", at.run, len(c.steered)), c.hosts[0]
	if at.host = at.agent.host; other == at.host {
		other = c.hosts[1]
	}
	c.until("the message is stored", func() bool {
		try, cancel := context.WithTimeout(c.t.Context(), heartbeat)
		defer cancel()
		_, err := other.api.Load().Steer(try, at.run, "", view.Message{Text: word})
		require.NotEqual(c.t, view.CodeConflict, view.CodeOf(err), err)
		return err == nil
	})
	c.steered = append(c.steered, word)
	return noRepair
}

// checkSteered is for when all runs have ended.
func (c *cluster) checkSteered() {
	for _, word := range c.steered {
		assert.NotEmpty(c.t, c.ledger().about("heard", word), "the agent never acted on the message %s", word)
	}
}
