package catalog

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/trellis-flow/trellis/internal/catalog/loader"
	"github.com/trellis-flow/trellis/internal/catalog/registry"
	"github.com/trellis-flow/trellis/internal/flow"
	"github.com/trellis-flow/trellis/internal/link"
	"github.com/trellis-flow/trellis/internal/wire"
)

// maxSourceFile bounds a file that is kept for the source view.
const maxSourceFile = 1 << 20

// StarterTarget is the workflow of `trellis go`. Every host has it compiled in, so it needs no Go toolchain.
const StarterTarget = loader.ModulePath + "/graph/steps:Starter"

// load returns a change's code, which the caller must register or close.
func (c *Catalog) load(ctx context.Context, change Change) (registry.Workflow, error) {
	if change.Compiled == nil && change.Target == StarterTarget {
		change.Compiled = c.Starter()
	}
	if change.Compiled == nil {
		p, err := c.Loader.Load(ctx, change.Target)
		if err != nil {
			return registry.Workflow{}, err
		}
		return loaded(p), nil
	}
	if change.Persist {
		if err := loader.Check(change.Target); err != nil {
			return registry.Workflow{}, err
		}
	}
	def := (*flow.Definition)(change.Compiled)
	failed := func(stage link.Stage, err error) (registry.Workflow, error) {
		return registry.Workflow{}, &loader.Error{Target: cmp.Or(change.Target, change.Compiled.Name()), Stage: stage, Detail: err.Error(), Cause: err}
	}
	r, err := flow.NewRuntime(def, c.Services)
	if err != nil {
		return failed(link.StageFinalize, err)
	}
	d := r.Describe()
	var plugin wire.PluginCode
	if d.Plugin, plugin, err = r.Plugin(); err != nil {
		r.Close()
		return failed(link.StagePlugins, err)
	}
	// One executable may hold several workflows of one name and shape, which only their order tells apart.
	c.mu.Lock()
	c.compiled[d.Graph.Name]++
	nth := c.compiled[d.Graph.Name]
	c.mu.Unlock()
	return registry.Workflow{
		Code: compiled{r}, InProcess: true, Plugin: plugin, Description: versioned(d, executableDigest(), strconv.Itoa(nth)),
		Target: change.Target, Source: readSource(d, nil),
	}, nil
}

func loaded(p *loader.Program) registry.Workflow {
	return registry.Workflow{
		Code: p, Plugin: p, Description: versioned(p.Describe(), p.Digest, p.Attr()),
		Target: p.Target, Source: readSource(p.Describe(), p.Files),
	}
}

// compiled is code in this process.
type compiled struct{ *flow.Runtime }

func (compiled) Alive(string) context.Context { return context.Background() }

// executableDigest is empty if the executable cannot be read; versions then cover the shape alone.
var executableDigest = sync.OnceValue(func() string {
	path, _ := os.Executable()
	digest, _ := loader.Digest(path)
	return digest
})

// versioned returns d with a version that covers its code too.
func versioned(d *wire.Description, code ...string) *wire.Description {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q", d.Graph.Version, code))
	v := *d
	v.Graph.Version = hex.EncodeToString(sum[:6])
	return &v
}

// readSource reads the given files and those that hold the nodes. A program that was built elsewhere may have none here.
func readSource(d *wire.Description, paths []string) map[string]string {
	paths = slices.Clone(paths)
	for _, doc := range d.Docs {
		paths = append(paths, doc.File)
	}
	slices.Sort(paths)
	source := map[string]string{}
	for _, path := range slices.Compact(paths) {
		if info, err := os.Stat(path); err != nil || !strings.HasSuffix(path, ".go") || !info.Mode().IsRegular() || info.Size() > maxSourceFile {
			continue
		}
		if text, err := os.ReadFile(path); err == nil {
			source[path] = string(text)
		}
	}
	return source
}
