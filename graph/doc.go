// Package graph turns plain Go functions into a durable workflow.
//
// Three rules make the graph.
//
// The signature is the graph. A node's body has the form
//
//	func(ctx context.Context[, edges][, payload]) (T, error)
//
// or returns only an error. edges is a struct whose fields are all [Edge] values, each
// naming the node that it leads to, ignoring case and underscores; the tag
// `node:"name"` names any other.
//
// The return value is the routing. A [Route] says where to go. Any other value
// ends the branch if the node has no edges, and follows the edge if it has one.
// Payloads travel as JSON; a number decoded into an interface is a [encoding/json.Number].
//
// The error is the failure policy. An error, a panic or a timeout is retried, up to
// [Retries] more times, and then the task is dead-lettered. [NonRetryable] errors and
// mistakes in the graph dead-letter it at once. Other branches go on.
//
// A body runs once, top to bottom, as long as its process lives. If the process is
// lost the body starts again, and [Ask], [Await], [Call], [Sleep], [Once] and agent calls
// return what they returned before. Anything else that it does is done again, so put
// what must not be repeated inside [Once].
//
// # Composition
//
// [Call] runs another workflow as a child run, and [Await] waits for a signal from outside.
// Neither holds a slot while it waits.
//
// A [Fanout] starts branches, and a [Join] gathers them. [Limit] bounds how many tasks of a
// node are under way. [First] and [Deadline] let the join run early, and cancel the other
// branches. A [Finally] node runs however the run ends, to clean up or to tell someone.
package graph
