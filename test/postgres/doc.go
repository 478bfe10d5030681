// Package postgres tests what can go wrong only when Temporal runs on PostgreSQL. Its run.sh
// also has the tests of other packages use such a server. docs/testing.md describes it.
package postgres
