package view

import (
	"encoding/json"
	"net/url"
	"time"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/wire"
)

// ScheduleSpec says when to start which run.
type ScheduleSpec struct {
	Workflow string `json:"workflow"`
	// Exactly one of Cron and Every is set. Timezone is an IANA name, and UTC by default.
	Cron     string `json:"cron,omitempty"`
	Every    string `json:"every,omitempty"`
	Timezone string `json:"timezone,omitempty"`
	// Overlap is "skip", the default, "queue" or "allow".
	Overlap string `json:"overlap,omitempty"`
	// CatchUp is how late a missed start may be made up.
	CatchUp string `json:"catch_up,omitempty"`
	// The rest is as in Submission.
	Input     json.RawMessage `json:"input,omitempty"`
	Title     string          `json:"title,omitempty"`
	Workspace string          `json:"workspace,omitempty"`
	BudgetUSD *float64        `json:"budget_usd,omitempty"`
	Worktree  bool            `json:"worktree,omitempty"`
}

// Schedule is a schedule with its state. Its spec has the defaults filled in.
type Schedule struct {
	Name string `json:"name"`
	ScheduleSpec
	// FromFile says that a host's settings file has it, so that the host's next start writes it again.
	FromFile bool `json:"from_file,omitempty"`
	Paused   bool `json:"paused"`
	// Next holds the next three starts, with the offset of the schedule's zone; none while it is paused.
	Next []time.Time `json:"next"`
	// Runs holds the latest ticks, newest first, with those that started no run.
	Runs []Tick `json:"runs"`
}

// ScheduleList holds every schedule, by name.
type ScheduleList struct {
	Schedules []Schedule `json:"schedules"`
}

// TickOutcome says what came of a Tick.
type TickOutcome string

// The outcomes of a Tick.
const (
	TickStarted TickOutcome = "started"
	TickQueued  TickOutcome = "queued"
	TickSkipped TickOutcome = "skipped"
	TickMissed  TickOutcome = "missed"
	TickFailed  TickOutcome = "failed"
)

// Tick is a time at which a schedule was to start a run.
type Tick struct {
	At      time.Time   `json:"at"`
	Outcome TickOutcome `json:"outcome"`
	// Manual says that a person asked for it.
	Manual bool `json:"manual,omitempty"`
	// RunID is the run that it started. Status is that run's, unless it has been deleted.
	RunID  string            `json:"run_id,omitempty"`
	Status machine.RunStatus `json:"status,omitempty"`
	// Overlaps is the run for which it was skipped or queued. Reason explains any other tick that has no run.
	Overlaps string `json:"overlaps,omitempty"`
	Reason   string `json:"reason,omitempty"`
	// Earlier counts the ticks just before it that came to the same, and are not listed.
	Earlier int `json:"earlier,omitempty"`
}

// Webhook is an entrance of a workflow.
type Webhook struct {
	Name string `json:"name"`
	// Path is where it takes POST requests.
	Path   string      `json:"path"`
	Scheme wire.Scheme `json:"scheme"`
	// Secret is a name.
	Secret string `json:"secret"`
}

// HooksPath is where webhooks are mounted.
const HooksPath = "/hooks/"

func newWebhook(workflow string, h wire.Webhook) Webhook {
	return Webhook{Name: h.Name, Path: HooksPath + url.PathEscape(workflow) + "/" + url.PathEscape(h.Name), Scheme: h.Scheme, Secret: h.Secret}
}

// DeliveryStatus is the state of a Delivery.
type DeliveryStatus string

// The states of a Delivery.
const (
	DeliveryPending DeliveryStatus = "pending"
	DeliveryHandled DeliveryStatus = "handled"
	DeliveryFailed  DeliveryStatus = "failed"
)

// Delivery is a request that a webhook has accepted.
type Delivery struct {
	// ID is the host's, and SenderID what the handler gets.
	ID       string `json:"id"`
	SenderID string `json:"sender_id"`
	Workflow string `json:"workflow"`
	Webhook  string `json:"webhook"`
	// Event is the forge's name for what happened, if it gave one.
	Event    string         `json:"event,omitempty"`
	Status   DeliveryStatus `json:"status"`
	Received time.Time      `json:"received_at"`
	Tries
	// RunIDs holds the runs that its handler has started or signalled.
	RunIDs []string `json:"run_ids"`
}

// Tries says how often something has been tried.
type Tries struct {
	Count int `json:"tries"`
	// Error is the last try's, or says why there has been none.
	Error string    `json:"error,omitempty"`
	Next  time.Time `json:"next_try_at,omitzero"`
}

// DeliveryQuery selects deliveries.
type DeliveryQuery struct {
	Page
	// Status is empty for all.
	Status DeliveryStatus
}

// DeliveryList is a page of the deliveries of the last 30 days, newest first.
type DeliveryList struct {
	Deliveries    []Delivery `json:"deliveries"`
	NextPageToken string     `json:"next_page_token"`
}

// Accepted is a webhook's reply.
type Accepted struct {
	// ID is the Delivery's.
	ID string `json:"id"`
	// Duplicate says that it had come before, and is not handled again.
	Duplicate bool `json:"duplicate,omitempty"`
}

// Channel is a [notify.NAME] row, without its URL.
type Channel struct {
	Name      string   `json:"name"`
	On        []string `json:"on"`
	Workflows []string `json:"workflows,omitempty"`
	// Remote says that only other hosts have it, so that this one cannot test it.
	Remote bool `json:"remote,omitempty"`
}

// Notification is one that has not arrived.
type Notification struct {
	// ID is its webhook-id.
	ID       string    `json:"id"`
	Channel  string    `json:"channel"`
	Type     string    `json:"type"`
	RunID    string    `json:"run_id,omitempty"`
	Workflow string    `json:"workflow"`
	Title    string    `json:"title,omitempty"`
	Created  time.Time `json:"created_at"`
	Tries
	// GivenUp says that it is no longer tried.
	GivenUp bool `json:"given_up,omitempty"`
}

// Notifications holds the channels, by name, and up to 100 notifications that are failing or have been given up in the last week.
type Notifications struct {
	Channels []Channel      `json:"channels"`
	Failing  []Notification `json:"failing"`
}
