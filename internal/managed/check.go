package managed

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"

	"github.com/trellis-flow/trellis/internal/clock"
	"github.com/trellis-flow/trellis/internal/protocol"
)

const (
	day          = 24 * time.Hour
	checkTimeout = 30 * time.Second
)

// cloudRetention is the most that Temporal Cloud allows. On any server, less is worth a warning.
const cloudRetention = 90 * day

// Namespace is one of any Temporal server. Its errors give the commands that work on that server.
type Namespace struct {
	name, address string
	cloud         bool
}

// NamespaceOf knows Temporal Cloud by its address or, behind a private link, by the name that TLS expects.
func NamespaceOf(o client.Options) Namespace {
	host, _, _ := net.SplitHostPort(o.HostPort)
	names := []string{host}
	if tls := o.ConnectionOptions.TLS; tls != nil {
		names = append(names, tls.ServerName)
	}
	return Namespace{name: o.Namespace, address: o.HostPort, cloud: slices.ContainsFunc(names, func(name string) bool {
		name = strings.ToLower(name)
		return strings.HasSuffix(name, ".tmprl.cloud") || strings.HasSuffix(name, ".api.temporal.io")
	})}
}

// Refusal explains an error with which the server has turned a client away. For any other it returns nil.
func (n Namespace) Refusal(err error) error {
	refused := protocol.Refused(err)
	_, missing := errors.AsType[*serviceerror.NamespaceNotFound](err)
	switch {
	case n.cloud && (refused || missing):
		name, _, _ := strings.Cut(n.name, ".")
		return fmt.Errorf("the namespace %s is missing from Temporal Cloud, or this host may not use it (%w); check TEMPORAL_API_KEY or the client's certificate, "+
			"which needs the permission Write, and give --namespace as NAME.ACCOUNT. To create it: "+
			"tcld namespace create --namespace %s --region REGION --auth-method api_key --retention-days %d", n.name, err, name, cloudRetention/day)
	case refused:
		return fmt.Errorf("the Temporal at %s refuses this host the namespace %s (%w); check TEMPORAL_API_KEY or the client's certificate, and --namespace",
			n.address, n.name, err)
	case missing:
		return fmt.Errorf("the Temporal at %s has no namespace %s; name another with --namespace, or create it with: "+
			"temporal operator namespace create --address %[1]s --namespace %[2]s --retention %dd", n.address, n.name, Retention/day)
	}
	return nil
}

// Check fails unless the namespace exists, and a host could use it. It changes nothing. The warning is of a short retention.
func (n Namespace) Check(ctx context.Context, c client.Client) (warning string, _ error) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	found, err := c.WorkflowService().DescribeNamespace(ctx, &workflowservice.DescribeNamespaceRequest{Namespace: n.name})
	if refusal := n.Refusal(err); refusal != nil {
		return "", refusal
	} else if err != nil {
		return "", fmt.Errorf("looking for the namespace %s in the Temporal at %s: %w", n.name, n.address, err)
	}
	if err := awaitNamespace(ctx, c); err != nil {
		return "", fmt.Errorf("the Temporal at %s has the namespace %s, but does not serve it yet: %w", n.address, n.name, err)
	}
	if n.cloud {
		if err := n.checkCloudAttributes(ctx, c); err != nil {
			return "", err
		}
	}
	retention := found.GetConfig().GetWorkflowExecutionRetentionTtl().AsDuration()
	if retention >= cloudRetention {
		return "", nil
	}
	command := fmt.Sprintf("temporal operator namespace update --address %s --namespace %s --retention %dd", n.address, n.name, Retention/day)
	if n.cloud {
		command = fmt.Sprintf("tcld namespace retention set --namespace %s --retention-days %d", n.name, cloudRetention/day)
	}
	after := fmt.Sprintf("%d days", retention/day)
	if retention < 2*day {
		after = fmt.Sprintf("%.0f h", retention.Hours())
	}
	return fmt.Sprintf("the namespace %s drops an ended run after %s; to keep runs longer: %s", n.name, after, command), nil
}

// awaitNamespace waits out the seconds for which a server remembers that a namespace was missing.
func awaitNamespace(ctx context.Context, c client.Client) error {
	for {
		_, err := c.DescribeWorkflow(ctx, "trellis:absent", "")
		if _, missing := errors.AsType[*serviceerror.NamespaceNotFound](err); !missing {
			return nil
		} else if clock.Sleep(ctx, 100*time.Millisecond) != nil {
			return err
		}
	}
}

// checkCloudAttributes is needed because Cloud lets no client of a namespace add any.
func (n Namespace) checkCloudAttributes(ctx context.Context, c client.Client) error {
	var names, flags []string
	for _, key := range attributes {
		if err := probeAttributes(ctx, c, n.name, key); unknownAttribute(err) {
			names, flags = append(names, key.GetName()), append(flags, fmt.Sprintf("--search-attribute %s=%s", key.GetName(), key.GetValueType()))
		} else if err != nil {
			return fmt.Errorf("list the runs of namespace %s: %w", n.name, err)
		}
	}
	if len(names) == 0 {
		return nil
	}
	return fmt.Errorf("the namespace %s lacks the search attributes %s; have its admin run: tcld namespace search-attributes add --namespace %[1]s %[3]s",
		n.name, strings.Join(names, ", "), strings.Join(flags, " "))
}
