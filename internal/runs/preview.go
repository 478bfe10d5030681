package runs

import (
	"context"
	"encoding/json"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/wire"
)

// What one page of tasks may read from the blob store for its previews.
const (
	previewReads = 8
	previewBytes = 1 << 20
)

// previews returns the text of each task's preview, or "", given tasks that were listed WithPreviews.
// The small payloads of a fan-out lie side by side in one blob, so one read gets them all. A large payload is never read.
func previews(ctx context.Context, values blob.Values, run string, tasks []*machine.Task) []string {
	texts := make([]string, len(tasks))
	var blobs []wire.Value
	held := map[[2]string][]int{} // the indexes of tasks, by the run and the blob of their payloads
	for i, t := range tasks {
		switch v := t.Payload; {
		case v.Blob == "":
			_ = json.Unmarshal(v.JSON, &texts[i]) // a task may have no payload
		case v.Size <= wire.InlineLimit:
			key := [2]string{v.Run, v.Blob}
			if held[key] == nil {
				blobs = append(blobs, v)
			}
			held[key] = append(held[key], i)
		}
	}
	left := int64(previewBytes)
	for _, span := range blobs[:min(len(blobs), previewReads)] {
		var covered []int
		for _, i := range held[[2]string{span.Run, span.Blob}] {
			v := tasks[i].Payload
			from, to := min(span.Offset, v.Offset), max(span.Offset+span.Size, v.Offset+v.Size)
			if to-from <= left {
				span.Offset, span.Size, covered = from, to-from, append(covered, i)
			}
		}
		if covered == nil {
			break
		}
		left -= span.Size
		data, err := values.Load(ctx, run, span)
		if err != nil || int64(len(data)) != span.Size {
			break // the list is of use without previews
		}
		for _, i := range covered {
			v := tasks[i].Payload
			_ = json.Unmarshal(wire.Inline(data[v.Offset-span.Offset:][:v.Size]).Preview().JSON, &texts[i]) // Preview encoded it
		}
	}
	return texts
}
