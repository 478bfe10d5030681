package machine

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/trellis-flow/trellis/internal/wire"
)

// CheckOutcome says why the rules cannot take what a flow program returned for a step, if they cannot.
// A program may be newer than its host, or be no Trellis program at all.
func CheckOutcome(step *wire.Step, o wire.Outcome) error {
	switch {
	case !slices.Contains([]wire.OutcomeKind{wire.Returned, wire.Yielded, wire.Failed, wire.Lost, wire.Interrupted, wire.Missed, wire.Blocked}, o.Kind):
		return fmt.Errorf("the unknown outcome %q; %s", o.Kind, upgradeHost)
	case (o.Kind == wire.Returned) != (o.Route != nil), (o.Kind == wire.Yielded) != (o.Yield != nil):
		return fmt.Errorf("the outcome %q with a route or a durable call missing or left over", o.Kind)
	case o.Kind == wire.Missed && step.Replay != nil:
		return errors.New("no outcome for a body that it was told to start")
	case o.LateOnce != nil && (o.Route != nil || o.Yield != nil || kindOf(o.LateOnce) != wire.EffectOnce):
		return errors.New("a late record that is not that of a Once in an attempt that was cut short")
	case o.Route != nil:
		return checkRoute(o.Route)
	case o.Yield != nil && (o.Yield.Token == "" || strings.Contains(o.Yield.Token, ".")):
		return fmt.Errorf("a durable call with the invalid token %q", o.Yield.Token)
	case o.Yield != nil || o.LateOnce != nil:
		return checkYield(cmp.Or(o.Yield, o.LateOnce))
	}
	return nil
}

const upgradeHost = "if it was built with a newer Trellis, upgrade the host and retry"

func checkRoute(r *wire.Route) error {
	switch {
	case !r.Fanout && len(r.Hops) > 1:
		return fmt.Errorf("a route to %d nodes that is not a fan-out", len(r.Hops))
	case slices.ContainsFunc(r.Hops, func(h wire.Hop) bool { return h.To == "" }):
		return errors.New("a route that names no node")
	}
	return nil
}

func checkYield(y *wire.Yield) error {
	kind := kindOf(y)
	e, known := effects[kind]
	if !known {
		return fmt.Errorf("the unknown durable call %q; %s", kind, upgradeHost)
	}
	err := e.check(y)
	if y.DropFrom < 0 || y.DropTo < y.DropFrom {
		err = fmt.Errorf("it drops records %d to %d", y.DropFrom, y.DropTo)
	}
	if err != nil {
		return fmt.Errorf("a malformed durable call (%s): %w", kind, err)
	}
	return nil
}

// GraphError is the outcome that stands in for one that CheckOutcome has refused.
func GraphError(err error) wire.Outcome {
	return wire.Outcome{Kind: wire.Failed, Final: true, KeepJournal: true, Error: "graph error: the flow program returned " + err.Error()}
}

// OutcomeValues returns the values of a checked outcome that may go to the blob store, and how many bytes of them may stay inline.
func OutcomeValues(o *wire.Outcome) (values []*wire.Value, inline int) {
	if y := cmp.Or(o.Yield, o.LateOnce); y != nil {
		return effects[kindOf(y)].values(y)
	}
	if o.Route != nil {
		values = append(values, &o.Route.Value)
		for i := range o.Route.Hops {
			values = append(values, &o.Route.Hops[i].Payload)
		}
	}
	return values, wire.InlineLimit
}
