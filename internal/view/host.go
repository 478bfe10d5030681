package view

// Health describes a host.
type Health struct {
	OK       bool     `json:"ok"`
	Version  string   `json:"version"`
	Temporal Temporal `json:"temporal"`
	// Warning is a fault that leaves the host ready, such as one run's damaged blob. Only the readiness probe sets it.
	Warning string `json:"warning,omitempty"`
}

// Temporal says which Temporal a host uses.
type Temporal struct {
	Address   string `json:"address"`
	Namespace string `json:"namespace"`
	// UI is the Web UI's address, such as http://127.0.0.1:8233, or empty if it is not known.
	UI string `json:"ui"`
}

// SignIn trades a token for a browser's cookie.
type SignIn struct {
	Token string `json:"token"`
}

// Pool is a cap on running attempts.
type Pool struct {
	Name     string `json:"name"`
	Capacity int    `json:"capacity"`
	InUse    int    `json:"in_use"`
	// Workflows names this host's workflows that are in the pool.
	Workflows []string `json:"workflows"`
	// Queue holds the runs that hold or want a slot, front first.
	Queue []QueueEntry `json:"queue"`
}

// QueueEntry is a run's place in a pool.
type QueueEntry struct {
	RunID string `json:"run_id"`
	Holds int    `json:"holds"`
	Wants int    `json:"wants"`
	// Woken counts those of Wants that are for tasks back from a wait, which go first whatever the run's place.
	Woken int `json:"woken,omitempty"`
}

// PoolList holds every pool, by name.
type PoolList struct {
	Pools []Pool `json:"pools"`
}

// Capacity resizes a pool.
type Capacity struct {
	Capacity *int `json:"capacity"`
}

// Agents says which agents a host can start.
type Agents struct {
	// Default is empty if none is chosen.
	Default  string   `json:"default"`
	Profiles []string `json:"profiles"`
}
