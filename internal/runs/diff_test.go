package runs

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/wire"
)

func TestADiffSaysWhichCheckpointItLacks(t *testing.T) {
	at := func(second int64) wire.Checkpoint { return wire.Checkpoint{Tree: "tree", At: time.Unix(second, 0)} }
	shown := &work{Change: wire.Change{Top: "/top", Before: at(1), After: at(3)}}
	task := func(c wire.Change) []*machine.Task { return []*machine.Task{{N: 2, Changes: []wire.Change{c}}} }
	cutOff := task(wire.Change{Top: "/top", Before: at(4)})

	assert.Contains(t, gaps(cutOff, "", shown, false), "no checkpoint from after task t2")
	assert.Contains(t, gaps(nil, "t2", &work{Change: cutOff[0].Changes[0]}, false), "none from after it")
	assert.Empty(t, gaps(cutOff, "", shown, true), "the files were just read")
	assert.Empty(t, gaps(cutOff, "t1", shown, false), "another task's diff is whole")
	assert.Empty(t, gaps(task(wire.Change{Top: "/top", Before: at(2)}), "", shown, false), "a later checkpoint has its work")
	assert.Empty(t, gaps(task(wire.Change{Top: "/other", Before: at(4)}), "", shown, false), "it worked in another checkout")
}
