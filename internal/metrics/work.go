package metrics

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/trellis-flow/trellis/internal/catalog/registry"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/session"
	"github.com/trellis-flow/trellis/internal/wire"
)

// work measures one kind of work by workflow and node.
type work struct {
	running  *prometheus.GaugeVec
	ended    *prometheus.CounterVec
	duration *prometheus.HistogramVec
}

func (m *Metrics) work(name, what string) work {
	return work{
		running:  m.gauge(name+"s_running", what+" under way on this host.", "workflow"),
		ended:    m.counter(name+"s_total", what+" that have ended on this host.", "workflow", "node", "outcome"),
		duration: m.histogram(name+"_duration_seconds", what+" by the time that they took.", workBuckets, "workflow", "node"),
	}
}

func (w work) begin(task wire.TaskRef) (end func(outcome string)) {
	running, began := w.running.WithLabelValues(task.Workflow), time.Now()
	running.Inc()
	return func(outcome string) {
		running.Dec()
		w.ended.WithLabelValues(task.Workflow, task.Node, outcome).Inc()
		w.duration.WithLabelValues(task.Workflow, task.Node).Observe(time.Since(began).Seconds())
	}
}

// Programs is a registry whose steps are measured.
type Programs struct {
	*registry.Registry
	steps work
}

// Programs measures the steps of bodies.
func (m *Metrics) Programs(next *registry.Registry) Programs {
	return Programs{next, m.work("step", "Steps of bodies")}
}

// Step runs a step and records its outcome.
func (p Programs) Step(ctx context.Context, step wire.Step) (wire.Outcome, error) {
	end := p.steps.begin(step.TaskRef)
	outcome, err := p.Registry.Step(ctx, step)
	switch {
	case err == nil:
		end(string(outcome.Kind))
	case ctx.Err() != nil:
		end(string(wire.Interrupted))
	default:
		end(string(wire.Lost))
	}
	return outcome, err
}

// Sessions runs agents.
type Sessions interface {
	Run(ctx context.Context, job wire.SessionJob, host session.Host) wire.SessionOutcome
}

// Sessions measures agents.
func (m *Metrics) Sessions(next Sessions) Sessions {
	return sessions{
		next: next, jobs: m.work("agent_job", "Jobs of agent sessions"),
		cost:   m.counter("agent_cost_usd_total", "What agents on this host have reported spending.", "workflow"),
		tokens: m.counter("agent_tokens_total", "Tokens that agents on this host have reported.", "workflow", "kind"),
	}
}

type sessions struct {
	next         Sessions
	jobs         work
	cost, tokens *prometheus.CounterVec
}

func (s sessions) Run(ctx context.Context, job wire.SessionJob, host session.Host) wire.SessionOutcome {
	end := s.jobs.begin(job.TaskRef)
	before := spendOf(job.Progress)
	outcome := s.next.Run(ctx, job, host)
	if outcome.Kind == wire.SessionEnded && outcome.Error != "" {
		end("failed")
	} else {
		end(string(outcome.Kind))
	}
	// A checkpoint's figures are totals over the session's jobs.
	for kind, total := range spendOf(outcome.Progress) {
		if more := max(total-before[kind], 0); kind == dollars {
			s.cost.WithLabelValues(job.Workflow).Add(more)
		} else {
			s.tokens.WithLabelValues(job.Workflow, kind).Add(more)
		}
	}
	return outcome
}

const dollars = "usd"

// spendOf leaves out what the agent did not report.
func spendOf(p wire.Progress) map[string]float64 {
	spend := map[string]float64{}
	if p.CostUSD != nil {
		spend[dollars] = *p.CostUSD
	}
	if u := p.Usage; u != nil {
		spend["input"], spend["output"] = float64(u.InputTokens), float64(u.OutputTokens)
		spend["cache_read"], spend["cache_write"] = float64(u.CacheReadTokens), float64(u.CacheWriteTokens)
	}
	return spend
}

// Endings counts the runs that end on a worker.
func (m *Metrics) Endings() interceptor.WorkerInterceptor {
	return &endings{count: m.counter("runs_ended_total", "Runs that have ended on this host.", "workflow", "status")}
}

type endings struct {
	interceptor.WorkerInterceptorBase
	count *prometheus.CounterVec
}

func (e *endings) InterceptWorkflow(_ workflow.Context, next interceptor.WorkflowInboundInterceptor) interceptor.WorkflowInboundInterceptor {
	return &ending{interceptor.WorkflowInboundInterceptorBase{Next: next}, e.count}
}

type ending struct {
	interceptor.WorkflowInboundInterceptorBase
	count *prometheus.CounterVec
}

func (e *ending) ExecuteWorkflow(ctx workflow.Context, in *interceptor.ExecuteWorkflowInput) (any, error) {
	var name string
	switch start, _ := in.Args[0].(protocol.Start); {
	case start.State != nil && !start.State.Ended.IsZero() && workflow.GetInfo(ctx).ContinuedExecutionRunID == "":
		// It had ended, and this execution only stores an edit or a child's report.
	case start.State != nil:
		name = start.State.Graph.Name
	case start.Submission != nil:
		name = start.Submission.Graph.Name
	}
	result, err := e.Next.ExecuteWorkflow(ctx, in)
	if name == "" || workflow.IsReplaying(ctx) || workflow.IsContinueAsNewError(err) {
		return result, err
	}
	status := machine.Completed
	if temporal.IsCanceledError(err) {
		status = machine.Cancelled
	} else if err != nil {
		status = machine.Failed
	}
	e.count.WithLabelValues(name, string(status)).Inc()
	return result, err
}
