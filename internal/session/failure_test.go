package session

import (
	"errors"
	"testing"

	"github.com/coder/acp-go-sdk"
	"github.com/stretchr/testify/require"
)

func TestNoticesAreToldFromReports(t *testing.T) {
	t.Parallel()
	const report, outage, setup = "report", "outage", "setup"
	for message, want := range map[string]string{
		"Invalid API key now gives a clear message. Tests pass.": report,
		"Invalid API key: now a 401, with a test.":               report,
		"API error responses are now JSON; timeout is 30s.":      report,
		"API Error handling is done.":                            report,
		"API error: fixed the timeout.":                          report,
		"**API error handling** is done.":                        report,
		"`API Error: 500` is no longer printed.":                 report,
		"Usage limit reached is now shown as a banner.":          report,
		"Session limit reached events are logged.":               report,
		"Credit balance is too low is now translated.":           report,

		"API Error: 401 Invalid API key · Please run /login": setup,
		"Invalid API key · Fix external API key":             setup,
		"Invalid API key":           setup,
		"Credit balance is too low": setup,

		"API Error: 529 Overloaded":                     outage,
		"API Error (claude-sonnet-4-5): 500 Oops":       outage,
		"Claude AI usage limit reached|1766690000":      outage,
		"5-hour limit reached ∙ resets 3pm":             outage,
		"You've hit your limit · resets 3pm":            outage,
		"You've hit your monthly spend limit.":          outage,
		"You've hit your team's shared budget.":         outage,
		"You're out of usage credits":                   outage,
		"You exceeded your current quota, please check": outage,
	} {
		r := reply{called: 5, message: []byte(message)}
		err, got := r.errorInText(&acp.Usage{OutputTokens: 900}), outage
		if end, ok := errors.AsType[*stopError](err); ok {
			got = string(end.Reason)
		} else if errors.As(err, new(unknownError)) {
			got = "unknown"
		} else if err == nil {
			got = report
		}
		require.Equal(t, want, got, message)
	}
}
