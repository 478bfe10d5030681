// Package traces tests what real hosts send to an OpenTelemetry collector.
package traces
