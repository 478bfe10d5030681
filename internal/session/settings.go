package session

import "github.com/trellis-flow/trellis/internal/settings"

// Configure returns the Options that the settings give. Values and Log are left to the caller.
func Configure(s *settings.Settings) Options {
	o := Options{DataDir: s.Data, Agents: map[string]Agent{}, DefaultAgent: s.DefaultAgent, MaxAgents: s.MaxAgents, OutageLimit: s.AgentOutage}
	for name, a := range s.Agents {
		o.Agents[name] = Agent{Command: a.Command, Env: a.Env, Kind: a.Kind}
	}
	return o
}
