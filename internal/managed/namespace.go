package managed

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/namespace/v1"
	"go.temporal.io/api/operatorservice/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/trellis-flow/trellis/internal/clock"
	"github.com/trellis-flow/trellis/internal/protocol"
)

// Retention is how long a managed server keeps closed runs. Its own default is one day.
const Retention = 3650 * 24 * time.Hour

func raiseRetention(ctx context.Context, c client.Client, name string) (raised bool, _ error) {
	found, err := c.WorkflowService().DescribeNamespace(ctx, &workflowservice.DescribeNamespaceRequest{Namespace: name})
	// Any value but start-dev's own is one that Trellis or the operator chose.
	if raised = err == nil && found.GetConfig().GetWorkflowExecutionRetentionTtl().AsDuration() <= 24*time.Hour; raised {
		_, err = c.WorkflowService().UpdateNamespace(ctx, &workflowservice.UpdateNamespaceRequest{
			Namespace: name,
			Config:    &namespace.NamespaceConfig{WorkflowExecutionRetentionTtl: durationpb.New(Retention)},
		})
	}
	if err != nil {
		return false, fmt.Errorf("raise the retention of namespace %s: %w", name, err)
	}
	return raised, nil
}

var attributes = []temporal.SearchAttributeKey{protocol.AttrWorkflow, protocol.AttrStatus, protocol.AttrAsking}

// probeAttributes uses them in a list, which takes no more rights than reading runs does.
func probeAttributes(ctx context.Context, c client.Client, name string, keys ...temporal.SearchAttributeKey) error {
	var terms []string
	for _, key := range keys {
		terms = append(terms, key.GetName()+" IS NOT NULL")
	}
	// Unlike the bare service, the client waits when a server limits lists.
	_, err := c.ListWorkflow(ctx, &workflowservice.ListWorkflowExecutionsRequest{
		Namespace: name, PageSize: 1, Query: strings.Join(terms, " AND "),
	})
	return err
}

func unknownAttribute(err error) bool {
	_, unknown := errors.AsType[*serviceerror.InvalidArgument](err)
	return unknown
}

// AddAttributes gives a namespace of any Temporal server the search attributes
// of runs, and returns once they can be used. It needs an operator's rights only if they are missing.
// Nobody else may be adding them; see AddAttributesInTurn.
func AddAttributes(ctx context.Context, c client.Client, name string) error {
	return addAttributes(ctx, c, name, func() (bool, error) { return true, nil })
}

// AddAttributesInTurn is AddAttributes for the client's own namespace, on which other hosts may be starting.
// On a SQL database, Temporal lets two calls at once give an attribute two columns, and its lists then miss runs.
// So a host first takes a Workflow Id, which frees itself.
func AddAttributesInTurn(ctx context.Context, c client.Client, name string) error {
	return addAttributes(ctx, c, name, func() (bool, error) {
		_, err := c.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
			ID: "trellis:attributes", TaskQueue: "trellis-attributes", WorkflowExecutionTimeout: 20 * time.Second, WorkflowExecutionErrorWhenAlreadyStarted: true,
			StaticSummary: "a host is adding the search attributes; it needs no worker, and times out",
		}, "trellis.Attributes")
		if _, taken := errors.AsType[*serviceerror.WorkflowExecutionAlreadyStarted](err); taken {
			return false, nil
		}
		return err == nil, err
	})
}

func addAttributes(ctx context.Context, c client.Client, name string, takeTurn func() (bool, error)) error {
	types := map[string]enums.IndexedValueType{}
	var flags []string
	for _, key := range attributes {
		types[key.GetName()] = key.GetValueType()
		flags = append(flags, fmt.Sprintf("--name %s --type %s", key.GetName(), key.GetValueType()))
	}

	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for added := false; ; {
		err := probeAttributes(ctx, c, name, attributes...)
		if err == nil {
			return nil
		}
		if !unknownAttribute(err) {
			return fmt.Errorf("list the runs of namespace %s: %w", name, err)
		}
		mine := false
		if !added {
			var failure error
			if mine, failure = takeTurn(); failure != nil {
				return fmt.Errorf("take a turn to add search attributes to namespace %s: %w", name, failure)
			}
		}
		if !mine {
			// The server learns of them when it next refreshes its cache of namespaces.
			if clock.Sleep(ctx, 50*time.Millisecond) != nil {
				return fmt.Errorf("the search attributes of namespace %s did not become usable: %w", name, err)
			}
			continue
		}
		added = true
		_, err = c.OperatorService().AddSearchAttributes(ctx, &operatorservice.AddSearchAttributesRequest{Namespace: name, SearchAttributes: types})
		if _, raced := errors.AsType[*serviceerror.AlreadyExists](err); err != nil && !raced {
			return fmt.Errorf("add search attributes to namespace %s: %w\nHave its operator run: temporal operator search-attribute create --namespace %s %s",
				name, err, name, strings.Join(flags, " "))
		}
	}
}
