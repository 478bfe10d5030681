package protocol

import (
	"encoding/json"
	"time"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/wire"
)

// TriggerQueue is polled by the hosts that act on schedules, deliveries and notifications.
const TriggerQueue = "trellis-triggers"

// ChannelQueue is polled by the hosts that have the row [notify.NAME].
func ChannelQueue(name string) string { return "trellis-notify-" + name }

// The workflow types of TriggerQueue, with their arguments.
const (
	// TickWorkflow is what a Temporal Schedule starts. It wakes the ScheduleWorkflow.
	TickWorkflow         = "trellis.Tick"         // Schedule
	ScheduleWorkflow     = "trellis.Schedule"     // ScheduleState
	DeliveryWorkflow     = "trellis.Delivery"     // Delivery
	NotificationWorkflow = "trellis.Notification" // Notification
)

// The starts of ids. A Temporal Schedule and its ScheduleWorkflow have the same id.
const (
	SchedulePrefix     = "trellis-schedule:"
	TickPrefix         = "trellis-tick:"
	DeliveryPrefix     = "trellis-delivery:"
	NotificationPrefix = "trellis-notification:"
)

// The activity types, with argument and result.
const (
	WakeSchedule = "WakeSchedule" // Wake
	PlanTicks    = "PlanTicks"    // PlanCall → Plan
	StartTick    = "StartTick"    // TickCall → Tick
	AwaitRun     = "AwaitRun"     // a run's id
	// HandleDelivery runs on a WorkflowQueue.
	HandleDelivery = "HandleDelivery" // Delivery → Handled
	ForgetDelivery = "ForgetDelivery" // its key
	Announce       = "Announce"       // []machine.Notice
	// CheckNotices is a local activity.
	CheckNotices = "CheckNotices" // []machine.Notice → whether Announce would have anything to do
	// SendNotification runs on a ChannelQueue.
	SendNotification = "SendNotification" // Notification
)

// The signals of a schedule and of a delivery.
const (
	SignalWake  = "wake" // Wake
	SignalRetry = "retry"
)

// MemoRecord is the memo key of a schedule's []Tick, a DeliveryRecord or a Notification, so that reading them needs no worker.
const MemoRecord = "record"

// A delivery or a notification is tried MaxTries times, at most MaxBackOff apart. That comes
// to a day, of which none passes while the hosts are down.
const (
	MaxTries   = 298
	MaxBackOff = 5 * time.Minute
)

// Schedule is the definition that a Temporal Schedule holds as its action's argument.
type Schedule struct {
	Name string       `json:"name"`
	Spec ScheduleSpec `json:"spec"`
	// Owner is the id of the host that last wrote it from its settings file, if one did.
	Owner string `json:"owner,omitempty"`
	// Since is when its times were last changed.
	Since time.Time `json:"since"`
}

// ScheduleSpec is a view.ScheduleSpec, as it is stored.
type ScheduleSpec struct {
	Workflow  string          `json:"workflow"`
	Cron      string          `json:"cron,omitempty"`
	Every     string          `json:"every,omitempty"`
	Timezone  string          `json:"timezone,omitempty"`
	Overlap   string          `json:"overlap,omitempty"`
	CatchUp   string          `json:"catch_up,omitempty"`
	Input     json.RawMessage `json:"input,omitempty"`
	Title     string          `json:"title,omitempty"`
	Workspace string          `json:"workspace,omitempty"`
	BudgetUSD *float64        `json:"budget_usd,omitempty"`
	Worktree  bool            `json:"worktree,omitempty"`
}

// Wake has a schedule look at what is due. It has one of At, Nonce and Written.
type Wake struct {
	Schedule string `json:"schedule"`
	// At is the time for which Temporal has fired.
	At time.Time `json:"at,omitzero"`
	// Alarm says that At is from the schedule's own timer.
	Alarm bool `json:"alarm,omitempty"`
	// Nonce asks for a run now, and ends the tick's ID.
	Nonce string `json:"nonce,omitempty"`
	// By is who asks for that run.
	By string `json:"by,omitempty"`
	// Written is when the schedule was created or changed.
	Written time.Time `json:"written,omitzero"`
}

// ScheduleState is all that a schedule remembers.
type ScheduleState struct {
	Name   string `json:"name"`
	Tuning Tuning `json:"tuning"`
	// Through is the last start that has been dealt with.
	Through time.Time `json:"through,omitzero"`
	// Alarm is as in Plan.
	Alarm time.Time `json:"alarm,omitzero"`
	// Ticks and Runs hold the latest, newest first. Held waits for a run to end.
	Ticks []Tick   `json:"ticks,omitempty"`
	Runs  []string `json:"runs,omitempty"`
	Held  *Tick    `json:"held,omitempty"`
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
	// ID is also that of its run.
	ID     string    `json:"id"`
	At     time.Time `json:"at"`
	Manual bool      `json:"manual,omitempty"`
	// By is who asked for a manual tick.
	By string `json:"by,omitempty"`
	// Outcome is empty until the tick has been tried.
	Outcome TickOutcome `json:"outcome,omitempty"`
	// Overlaps is the run for which it was skipped or queued.
	Overlaps string `json:"overlaps,omitempty"`
	Reason   string `json:"reason,omitempty"`
	// Earlier counts the ticks just before it that came to the same, and have no entry.
	Earlier int `json:"earlier,omitempty"`
}

// PlanCall is PlanTicks' argument.
type PlanCall struct {
	Schedule string    `json:"schedule"`
	Through  time.Time `json:"through,omitzero"`
	Wakes    []Wake    `json:"wakes"`
	// Alarm is that of the last plan.
	Alarm time.Time `json:"alarm,omitzero"`
}

// Plan is what a schedule has to do.
type Plan struct {
	Deleted bool      `json:"deleted,omitempty"`
	Ticks   []Tick    `json:"ticks,omitempty"`
	Through time.Time `json:"through,omitzero"`
	// Alarm is when to plan again, whether or not Temporal fires. It is near the next change of the clocks.
	Alarm time.Time `json:"alarm,omitzero"`
}

// TickCall is StartTick's argument.
type TickCall struct {
	Schedule string   `json:"schedule"`
	Tick     Tick     `json:"tick"`
	Runs     []string `json:"runs,omitempty"`
	// Holding says that another tick is queued.
	Holding bool `json:"holding,omitempty"`
}

// DeliveryMemory is how long a delivery's workflow stays open, which is what makes its id known whatever the namespace's retention.
const DeliveryMemory = 30 * 24 * time.Hour

// DeliveryStatus is the state of a delivery.
type DeliveryStatus string

// The states of a delivery.
const (
	DeliveryPending DeliveryStatus = "pending"
	DeliveryHandled DeliveryStatus = "handled"
	DeliveryFailed  DeliveryStatus = "failed"
)

// Attribute is the delivery's value of AttrStatus, which no run has.
func (s DeliveryStatus) Attribute() string { return "delivery-" + string(s) }

// Delivery is a request to a webhook.
type Delivery struct {
	DeliveryRecord
	// Request is a wire.WebhookRequest. A large one is filed under the Workflow Id.
	Request wire.Value `json:"request,omitzero"`
	Tuning  Tuning     `json:"tuning"`
}

// DeliveryRecord is a delivery at a glance.
type DeliveryRecord struct {
	Key      string         `json:"key"`
	Workflow string         `json:"workflow"`
	Webhook  string         `json:"webhook"`
	SenderID string         `json:"sender_id"`
	Event    string         `json:"event,omitempty"`
	Status   DeliveryStatus `json:"status"`
	// Retries counts an operator's.
	Retries int `json:"retries,omitempty"`
	Handled
}

// Handled is the last try at a delivery. It has failed for good if it has an Error.
type Handled struct {
	Tries int      `json:"tries,omitempty"`
	Error string   `json:"error,omitempty"`
	Runs  []string `json:"runs,omitempty"`
}

// Channel is what other hosts know of a [notify.NAME] row.
type Channel struct {
	Name      string               `json:"name"`
	On        []machine.NoticeType `json:"on"`
	Workflows []string             `json:"workflows,omitempty"`
}

// Notification is a notice on its way to one channel. Its Prompt is inline, and short.
type Notification struct {
	ID      string `json:"id"`
	Channel string `json:"channel"`
	machine.Notice
}
