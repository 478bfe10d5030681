// The race detector makes JSON of this size take minutes, so make test runs this file apart.
//go:build !race

package session

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/session/acpclient"
	"github.com/trellis-flow/trellis/internal/wire"
)

func TestHugeLines(t *testing.T) {
	if testing.Short() {
		t.Skip("it sends hundreds of megabytes")
	}
	t.Parallel()
	const size = 30 << 20
	huge, tooLong := "long "+strconv.Itoa(size), "long "+strconv.Itoa(acpclient.MaxLine)
	res := newRig(t, echo, canned(huge, huge)).call(wire.AgentRequest{Resume: "s"})
	require.Equal(t, size, len(res.Text), res.Error)

	for _, agent := range []func(*Options){canned(tooLong, ":"), canned(":", tooLong)} {
		r := newRig(t, echo, agent)
		require.Contains(t, r.result(r.step(r.job(wire.AgentRequest{Resume: "s"}))).Error, "more than 128 MiB")
	}
}
