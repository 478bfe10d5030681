package protocol

import (
	"net/url"
	"strings"

	"github.com/trellis-flow/trellis/internal/machine"
)

// PoolWorkflow is the type of a capped pool. It takes a PoolState and runs on SharedQueue.
const PoolWorkflow = "trellis.Pool"

// poolPrefix holds a colon, which no run id does.
const poolPrefix = "trellis-pool:"

// PoolID is the Workflow Id of a pool. Ids and queues travel in a gRPC header, which takes only ASCII.
func PoolID(name string) string { return poolPrefix + url.PathEscape(name) }

// PoolName reverses PoolID.
func PoolName(workflowID string) (name string, ok bool) {
	escaped, ok := strings.CutPrefix(workflowID, poolPrefix)
	name, err := url.PathUnescape(escaped)
	return name, ok && err == nil
}

// The signals and queries of a pool, and the signal that it sends to runs.
const (
	// SignalCapacity carries an int. Sent with signal-with-start, it also creates the pool.
	SignalCapacity = "capacity"
	SignalDemand   = "demand"  // LeaseRequest
	SignalGrant    = "grant"   // Grant
	QueryPool      = "pool"    // → PoolStatus
	QueryTenants   = "tenants" // → []*Tenant, with which a pool that was terminated starts again
)

// PoolState is a pool's argument. A new pool needs only Name, Capacity and Tuning.
type PoolState struct {
	Name     string    `json:"name"`
	Capacity int       `json:"capacity"`
	Tuning   Tuning    `json:"tuning"`
	Tenants  []*Tenant `json:"tenants,omitempty"`
}

// LeaseRequest is all that one execution of a run wants from a pool and has given back.
// Leases are counted from the execution's start, so a repeated message changes nothing.
type LeaseRequest struct {
	Run       string `json:"run"`
	Execution string `json:"execution"`
	// Succeeds is the execution that continued as this one, and whose slots it takes over.
	Succeeds string `json:"succeeds,omitempty"`
	// Seq rises with each demand of the execution.
	Seq      int     `json:"seq"`
	Position float64 `json:"position"`
	machine.Demand
	// Received and Returned count the leases that the execution has seen and given back.
	Received int `json:"received,omitempty"`
	Returned int `json:"returned,omitempty"`
	// Unserved says that the run waits for a host that serves Workflow. Later runs of that workflow wait behind it.
	Workflow string `json:"workflow,omitempty"`
	Unserved bool   `json:"unserved,omitempty"`
	// Leaving gives back every lease, those still on their way too.
	Leaving bool `json:"leaving,omitempty"`
}

// Tenant is an execution that holds or wants slots.
type Tenant struct {
	LeaseRequest
	Granted int `json:"granted,omitempty"`
	Revoked int `json:"yield,omitempty"`
}

// Grant is a pool's signal to a run.
type Grant struct {
	Execution string `json:"execution"`
	// Granted counts the leases ever granted to the execution.
	Granted int `json:"granted,omitempty"`
	// Revoked asks for leases back, as the tasks that hold them end, until Returned reaches it.
	Revoked int `json:"yield,omitempty"`
	// Void says that the pool has forgotten the execution, which has ended or been reset.
	Void bool `json:"void,omitempty"`
}

// PoolStatus is a pool at a glance.
type PoolStatus struct {
	Name     string `json:"name"`
	Capacity int    `json:"capacity"`
	InUse    int    `json:"in_use"`
	// Queue holds the runs that hold or want a slot, by position.
	Queue []QueueEntry `json:"queue,omitempty"`
}

// QueueEntry is a run's place in a pool.
type QueueEntry struct {
	Run      string  `json:"run"`
	Position float64 `json:"position"`
	Holds    int     `json:"holds,omitempty"`
	Wants    int     `json:"wants,omitempty"`
	Woken    int     `json:"woken,omitempty"`
}
