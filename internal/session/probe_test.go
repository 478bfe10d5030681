package session

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAProbeWaitsForALateReportOfTheLogin(t *testing.T) {
	t.Parallel()
	const script = `
		read -r request; echo '{"jsonrpc":"2.0","id":1,"result":{"protocolVersion":1,"agentCapabilities":{"_meta":{"authStatus":{}}}}}'
		read -r request; echo '{"jsonrpc":"2.0","id":2,"result":{"sessionId":"s"}}'
		(sleep 0.3; echo '{"jsonrpc":"2.0","method":"_auth/status_update","params":{"authStatus":{"kind":"'$0'"}}}') &
		read -r request; kill $!`
	probe := func(kind string) error {
		r := newRig(t, "[[reply]]", func(o *Options) { o.Agents["scripted"] = Agent{Command: []string{"sh", "-c", script, kind}} })
		_, _, err := r.Probe(t.Context(), "scripted", r.workspace)
		return err
	}
	require.ErrorContains(t, probe("none"), "not logged in")
	require.NoError(t, probe("api_key"))
}
