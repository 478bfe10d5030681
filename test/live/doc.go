// Package live tests what people do with running agent sessions, through whole hosts and the scripted agent.
package live
