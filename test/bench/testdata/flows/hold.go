package flows

import (
	"os"
	"path/filepath"

	"github.com/trellis-flow/trellis/graph"
)

// Hold leaves a file in the directory that is its input, and stays in its body until it is cancelled.
var Hold = graph.New("hold", graph.Node(hold, graph.Start()))

func hold(c ctx, dir string) error {
	if err := os.WriteFile(filepath.Join(dir, graph.Task(c).RunID), nil, 0o600); err != nil {
		return err
	}
	<-c.Done()
	return c.Err()
}
