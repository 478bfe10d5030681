// Package cloud tests hosts against a stand-in for Temporal Cloud: a proxy in front of a real server,
// which refuses what Cloud's documents say that a namespace's key may not do, and counts the rest.
package cloud
