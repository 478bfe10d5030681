package cloud_test

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis"
	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/internal/cli/doctor"
	"github.com/trellis-flow/trellis/internal/settings"
	"github.com/trellis-flow/trellis/internal/testkit/hosttest"
	"github.com/trellis-flow/trellis/internal/testkit/temporaltest"
	"github.com/trellis-flow/trellis/internal/view"
)

func askFlow() *graph.Workflow {
	return graph.New("ask", graph.Node(func(ctx context.Context) (bool, error) {
		return graph.Ask[bool](ctx, "Well?")
	}, graph.Name("ask"), graph.Start()))
}

func TestAHostNeedsOnlyItsNamespacesKey(t *testing.T) {
	cloud := newStandIn(t, temporaltest.WithSchedules(t))
	h := hosttest.StartOn(t, cloud.Env, "")
	h.Add(askFlow(), trellis.InPool("local", 1))
	ctx := t.Context()
	ok := func(_ any, err error) {
		t.Helper()
		assert.NoError(t, err)
	}
	ok(h.API.Ready(ctx))

	id := h.Submit("ask", nil)
	h.Answer(h.Questions(id, 1)[0], true)
	h.Output(id)
	ok(h.API.Rerun(ctx, id, "ask"))
	h.Questions(id, 1)
	ok(h.API.Cancel(ctx, id))
	h.Ended(id)
	ok(h.API.Runs(ctx, view.RunQuery{}))
	ok(h.API.Costs(ctx, view.CostQuery{}))
	ok(h.API.SetPool(ctx, "local", 2))
	ok(nil, h.API.Delete(ctx, id))
	for _, every := range []string{"24h", "48h"} {
		ok(h.API.PutSchedule(ctx, "daily", view.ScheduleSpec{Workflow: "ask", Every: every}))
	}
	ok(h.API.PauseSchedule(ctx, "daily"))
	ok(h.API.RunSchedule(ctx, "daily"))
	ok(h.API.Schedules(ctx))
	ok(nil, h.API.DeleteSchedule(ctx, "daily"))
	ok(h.API.Deliveries(ctx, view.DeliveryQuery{}))
	ok(h.API.Notifications(ctx))
	assert.Equal(t, doctor.OK, examine(t, cloud.Env).Status)
	h.Restart(askFlow())
	assert.Empty(t, cloud.refusals())

	cloud.revokeKey()
	_, notReady := h.API.Ready(ctx)
	_, notListed := h.API.Runs(ctx, view.RunQuery{})
	for _, err := range []error{notReady, notListed} {
		assert.Equal(t, view.CodeUnavailable, view.CodeOf(err))
		assert.ErrorContains(t, err, "refuses this host")
	}
	for _, text := range complaints(t, cloud.Env) {
		assert.Contains(t, text, "check TEMPORAL_API_KEY")
		assert.NotContains(t, text, "cannot reach")
	}
}

func TestCloudIsGivenItsOwnCommands(t *testing.T) {
	server := temporaltest.New(t)
	bare := *server
	bare.Namespace += "-bare"
	server.CLI(t, "operator", "namespace", "create", "--namespace", bare.Namespace, "--retention", "30d")
	cloud := newStandIn(t, &bare)
	takeCloudsName(t)

	for _, text := range complaints(t, cloud.Env) {
		assert.Contains(t, text, "tcld namespace search-attributes add --namespace "+bare.Namespace+
			" --search-attribute TrellisWorkflow=Keyword --search-attribute TrellisStatus=Keyword --search-attribute TrellisAsking=Bool")
		assert.NotContains(t, text, "temporal operator")
	}
	assert.Empty(t, cloud.refusals())
}

func TestAShortRetentionIsNamedWithTheCommand(t *testing.T) {
	server := temporaltest.New(t)
	server.CLI(t, "operator", "namespace", "update", "--retention", "30d")
	found := examine(t, server)
	assert.Equal(t, doctor.Warning, found.Status)
	assert.Contains(t, found.Detail, "after 30 days")

	cloud := newStandIn(t, server)
	t.Run("on Cloud", func(t *testing.T) {
		takeCloudsName(t)
		assert.Contains(t, examine(t, cloud.Env).Detail, "tcld namespace retention set --namespace "+server.Namespace+" --retention-days 90")
		server.CLI(t, "operator", "namespace", "update", "--retention", "90d")
		assert.Equal(t, doctor.OK, examine(t, cloud.Env).Status, "Cloud allows no more")
	})
	obey(t, server, found.Detail)
	assert.Contains(t, server.CLI(t, "operator", "namespace", "describe"), "87600h")
}

func TestAMissingNamespaceIsNamedWithTheCommand(t *testing.T) {
	server := temporaltest.New(t)
	absent := *server
	absent.Namespace += "-absent"
	texts := complaints(t, &absent)
	for _, text := range texts {
		assert.Contains(t, text, "has no namespace "+absent.Namespace)
		assert.NotContains(t, text, "blob store")
	}
	obey(t, server, texts[0])
	assert.Equal(t, doctor.OK, examine(t, &absent).Status)

	// Cloud does not tell a namespace that is missing from one that is not the key's.
	misnamed := *newStandIn(t, server).Env
	misnamed.Namespace = "acme"
	takeCloudsName(t)
	for _, text := range complaints(t, &misnamed) {
		assert.Contains(t, text, "NAME.ACCOUNT")
		assert.Contains(t, text, "tcld namespace create --namespace acme ")
	}
}

// obey runs the temporal command with which a message ends.
func obey(t *testing.T, server *temporaltest.Env, message string) {
	command := regexp.MustCompile(`temporal (operator .*)$`).FindStringSubmatch(message)
	require.NotNil(t, command, message)
	server.CLI(t, strings.Fields(command[1])...)
}

// examine returns what the doctor finds of Temporal.
func examine(t *testing.T, env *temporaltest.Env) doctor.Finding {
	set, err := settings.Load(settings.Sources{File: emptySettings(t), Flags: map[string]string{"temporal": env.Address, "namespace": env.Namespace}})
	require.NoError(t, err)
	findings := doctor.Examine(t.Context(), set, nil)
	return findings[slices.IndexFunc(findings, func(f doctor.Finding) bool { return f.Check == "temporal" })]
}

// complaints returns why a host does not start, and what the doctor says.
func complaints(t *testing.T, env *temporaltest.Env) []string {
	server, err := trellis.New(trellis.Config{
		File: emptySettings(t), Listen: "127.0.0.1:0", Temporal: env.Address, Namespace: env.Namespace, Log: new(zerolog.Nop()),
	})
	require.NoError(t, err)
	defer server.Close()
	go func() { _ = server.Serve(t.Context()) }() // Ready returns its error
	_, err = server.Ready(t.Context())
	require.Error(t, err)
	found := examine(t, env)
	assert.Equal(t, doctor.Failed, found.Status)
	return []string{err.Error(), found.Detail}
}

func emptySettings(t *testing.T) string {
	file := filepath.Join(t.TempDir(), "trellis.toml")
	require.NoError(t, os.WriteFile(file, nil, 0o600))
	return file
}
