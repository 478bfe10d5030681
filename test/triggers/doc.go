// Package triggers tests schedules, webhooks, notifications, secrets and the MCP server on real hosts.
package triggers
