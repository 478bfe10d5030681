package view

import "time"

// CostGroups is what costs can be grouped by.
var CostGroups = []string{"workflow", "agent", "profile", "model", "person", "run", "day", "week", "month"}

// CostQuery asks for a cost report.
type CostQuery struct {
	// By has any of CostGroups. With none there is one row.
	By []string
	// Since and Until are dates, both included, or times in RFC 3339, of which Until is not.
	Since, Until string
	// Timezone is that of dates, here and in the rows: UTC by default.
	Timezone string
	// Limit keeps only the dearest rows. Zero keeps all.
	Limit int
}

// Costs is a cost report.
type Costs struct {
	// Rows is in order of time, and then dearest first. Omitted counts those that the limit left out, which Total includes.
	Rows     []CostRow `json:"rows"`
	Omitted  int       `json:"omitted,omitempty"`
	Total    CostSum   `json:"total"`
	Timezone string    `json:"timezone"`
	// Warning says why some sessions may be missing.
	Warning string `json:"warning,omitempty"`
}

// CostRow is what one group of sessions has cost.
type CostRow struct {
	CostGroup
	CostSum
}

// CostGroup has the fields that a report is grouped by, except where the value is not known.
type CostGroup struct {
	Workflow string `json:"workflow,omitempty"`
	// Agent is the name in the spec, and Profile the program that played it.
	Agent   string `json:"agent,omitempty"`
	Profile string `json:"profile,omitempty"`
	Model   string `json:"model,omitempty"`
	// Person started the run, or a child's root.
	Person string `json:"person,omitempty"`
	// Run is an id. RunCreated tells apart the runs that have had it.
	Run        string    `json:"run,omitempty"`
	RunCreated time.Time `json:"run_created_at,omitzero"`
	// Day is a date, Week the date of a Monday, and Month as in 2026-03.
	Day   string `json:"day,omitempty"`
	Week  string `json:"week,omitempty"`
	Month string `json:"month,omitempty"`
}

// Value returns the field that one of CostGroups names.
func (g CostGroup) Value(name string) string {
	return map[string]string{
		"workflow": g.Workflow, "agent": g.Agent, "profile": g.Profile, "model": g.Model, "person": g.Person, "run": g.Run,
		"day": g.Day, "week": g.Week, "month": g.Month,
	}[name]
}

// CostSum totals sessions.
type CostSum struct {
	CostUSD  float64 `json:"cost_usd"`
	Sessions int     `json:"sessions"`
	// Unreported counts those of them whose agents gave no cost, and which CostUSD therefore lacks.
	Unreported int `json:"unreported"`
}

// Reported returns the cost, or nil if no agent gave one.
func (s CostSum) Reported() *float64 {
	if s.CostUSD == 0 && s.Unreported > 0 && s.Unreported == s.Sessions {
		return nil
	}
	return &s.CostUSD
}
