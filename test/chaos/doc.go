// Package chaos runs workflows on two real hosts while it kills and freezes their parts, breaks
// their blob store and races verbs. It then checks Trellis's promises against a ledger that the
// bodies, the agents and the clients keep outside it. docs/testing.md describes it.
package chaos
