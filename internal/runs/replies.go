package runs

import (
	"encoding/json"

	"go.temporal.io/sdk/converter"
)

// The replies that are remembered take at most 32 MiB.
const maxReplies, maxReplySize = 256, 128 << 10

// replyKey names the reply to a query. A run that has acted on all of its history gives the same one until
// that grows, so polling it needs no query, which Temporal Cloud bills and which may take a replay.
type replyKey struct {
	historyPoint
	name, args string
}

// keyOfReply returns false if the reply may not be remembered.
func keyOfReply(e *execution, name string, args []any) (replyKey, bool) {
	text, err := json.Marshal(args)
	return replyKey{historyPoint{e.id, e.events}, name, string(text)}, e.idle && err == nil
}

// rememberReply keeps a reply encoded, so that each reader gets a copy of its own.
func (b *backend) rememberReply(key replyKey, reply converter.EncodedValue) {
	var raw converter.RawValue
	if reply.Get(&raw) == nil && len(raw.Payload().GetData()) <= maxReplySize {
		b.replies.Add(key, reply)
	}
}
