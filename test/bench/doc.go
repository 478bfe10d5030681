// Package bench measures Trellis beside hand-written Temporal workflows (make bench),
// and runs it at sizes past Temporal's own limits (make sizes). Both use a real
// `trellis serve`, whose workflows are subprocesses.
package bench
