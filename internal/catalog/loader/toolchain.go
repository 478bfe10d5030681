package loader

import (
	"context"
	"encoding/json"
	"fmt"
	gobuild "go/build"
	"go/version"
	"slices"
	"strings"
)

// chooseGo has the go command switch to a Go that can build the carried module, if its own is too old
// and GOTOOLCHAIN allows that. By itself it reads only the author's go.mod, and not the scratch copy.
func (b *build) chooseGo(ctx context.Context, current, setting string) error {
	c, err := b.loader.carried()
	if err != nil {
		return err
	}
	current, _, _ = strings.Cut(current, " ")
	need := "go" + c.goVersion
	if !version.IsValid(current) || version.Compare(current, need) >= 0 {
		return nil
	}
	tooOld := fmt.Sprintf("a flow program needs Go %s or later, and the go command is %s", c.goVersion, current)
	mode := setting[strings.LastIndexByte(setting, '+')+1:]
	if mode != "auto" && mode != "path" {
		return fmt.Errorf("%s with GOTOOLCHAIN=%s; install a newer Go (https://go.dev/dl), or set GOTOOLCHAIN=auto", tooOld, setting)
	}
	b.env = append(b.env, "GOTOOLCHAIN="+need+"+"+mode)
	if _, err := b.goCommand(ctx, "env", "GOVERSION"); err != nil {
		return fmt.Errorf("%s, which could not switch; install a newer Go (https://go.dev/dl):\n%w", tooOld, err)
	}
	return nil
}

// constraints returns what the go command matches files against, which GOFLAGS and its other settings change.
func (b *build) constraints(ctx context.Context) (gobuild.Context, error) {
	const format = `{{with context}}{"GOOS": "{{.GOOS}}", "GOARCH": "{{.GOARCH}}", "CgoEnabled": {{.CgoEnabled}}, "BuildTags": [` +
		`{{range .BuildTags}}{{printf "%q" .}}, {{end}}{{range .ToolTags}}{{printf "%q" .}}, {{end}}"{{join .ReleaseTags "\", \""}}"]}{{end}}`
	// A package of the standard library is listed without any module, so the author's cannot fail this.
	plain := build{dir: b.dir, env: slices.Concat(b.env, []string{"GO111MODULE=off"})}
	out, err := plain.goCommand(ctx, "list", "-mod=", "-f", format, "unsafe")
	matcher := gobuild.Context{Compiler: "gc"}
	if err != nil {
		return matcher, err
	}
	if err := json.Unmarshal(out, &matcher); err != nil {
		return matcher, fmt.Errorf("reading go list: %w", err)
	}
	return matcher, nil
}

// readPackage reads the files in dir that the go command would build.
func (b *build) readPackage(ctx context.Context, dir string) ([]*source, error) {
	matcher, err := b.constraints(ctx)
	if err != nil {
		return nil, err
	}
	return readPackage(matcher, dir)
}
