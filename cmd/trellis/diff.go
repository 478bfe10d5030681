package main

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/cli/console"
	"github.com/trellis-flow/trellis/internal/logging"
	"github.com/trellis-flow/trellis/internal/view"
)

func (a *app) newDiffCommand() *cobra.Command {
	var q view.DiffQuery
	cmd := &cobra.Command{
		Use:   "diff RUN [TASK]",
		Short: "Print what a run or a task has changed in files",
		Long: `Print what a run or a task has changed in files. In a pipe or a file it is a patch
for git apply, whole or not at all. Its paths start at the top of the repository.`,
		Example: `  trellis diff 4f2a --stat
  trellis diff 4f2a t3 | git apply --reverse`,
		Args: takes("RUN", "[TASK]"), ValidArgsFunction: a.complete(runIDs, taskIDs),
		RunE: a.onRun(func(ctx context.Context, c *apiclient.Client, args []string) error {
			if len(args) == 2 {
				q.Task = args[1]
			}
			if dir, err := filepath.Abs(q.Dir); err == nil && q.Dir != "" && !filepath.IsAbs(q.Dir) {
				q.Dir = dir
			}
			d, err := wholeDiff(ctx, c, args[0], q)
			switch {
			case err != nil:
				return err
			case a.json:
				return a.printJSON(d, "  ")
			case d.Dir == "":
				return errors.New(d.Note)
			}
			defer a.explainDiff(d)
			if q.Stat {
				return a.printf("%s", diffStat(d))
			} else if logging.IsTerminal(a.stdout) {
				showDiff(console.New(nil, a.stdout), d)
				return nil
			}
			return a.writePatch(d)
		}),
	}
	cmd.Flags().BoolVar(&q.Stat, "stat", false, "print only the files and their counts of lines")
	cmd.Flags().StringVar(&q.Dir, "dir", "", "the checkout `DIR`, if the work changed several")
	return a.withJSON(cmd)
}

// wholeDiff reads all pages, and asks singly for each patch that was too large for one.
func wholeDiff(ctx context.Context, c *apiclient.Client, run string, q view.DiffQuery) (view.Diff, error) {
	q.Limit = 1000
	d, err := c.Diff(ctx, run, q)
	for page := d; err == nil && page.NextPageToken != ""; d.Files = append(d.Files, page.Files...) {
		q.Token = page.NextPageToken
		page, err = c.Diff(ctx, run, q)
	}
	q.Dir, d.NextPageToken = d.Dir, ""
	for i, f := range d.Files {
		if err == nil && f.Omitted != "" {
			var single view.Diff
			q.Path = f.Path
			if single, err = c.Diff(ctx, run, q); len(single.Files) == 1 {
				d.Files[i] = single.Files[0]
			}
		}
	}
	return d, err
}

// explainDiff says on stderr what a reader of the diff alone would get wrong.
func (a *app) explainDiff(d view.Diff) {
	note := func(format string, args ...any) { a.Console.Print(console.Yellow.Of(format, args...)) }
	if d.Note != "" {
		note("%s", d.Note)
	} else if d.Total.Files == 0 {
		note("no files changed in %s", d.Dir)
	}
	if !strings.Contains(d.Note, view.MaskedNote) && slices.ContainsFunc(d.Files, func(f view.FileDiff) bool { return f.Masked }) {
		note(view.MaskedNote) // it is on a later page
	}
	if d.Live {
		note("the work is under way; these are the files as they are now")
	}
	if len(d.SharedWith) > 0 {
		note("this includes what other tasks changed there at the same time: %s", strings.Join(d.SharedWith, ", "))
	}
	if len(d.Dirs) > 0 {
		note("this is the diff of %s; for the other checkouts, add", d.Dir)
	}
	for _, dir := range d.Dirs {
		if dir != d.Dir {
			note("  --dir %s", console.ShellQuote(dir))
		}
	}
}

func diffStat(d view.Diff) string {
	var t table
	for _, f := range d.Files {
		name, counts := quotePath(f.Path), fmt.Sprintf("+%d -%d", f.Added, f.Removed)
		if f.OldPath != "" {
			name = quotePath(f.OldPath) + " => " + name
		}
		if f.Binary {
			counts = "binary"
		}
		t.add(f.Status, name, counts)
	}
	return t.String() + d.Total.String() + "\n"
}

// quotePath quotes only a name that could not be read otherwise.
func quotePath(path string) string {
	if quoted := strconv.Quote(path); quoted[1:len(quoted)-1] != path {
		return quoted
	}
	return path
}

// writePatch writes nothing unless it has every file, since git apply would take a part.
func (a *app) writePatch(d view.Diff) error {
	var patch bytes.Buffer
	for _, f := range d.Files {
		if f.Omitted != "" {
			return fmt.Errorf("cannot print the whole patch, because of %q: %s; --stat and --json show the rest", f.Path, f.Omitted)
		}
		if f.PatchBase64 == "" {
			patch.WriteString(f.Patch)
			continue
		}
		exact, err := base64.StdEncoding.DecodeString(f.PatchBase64)
		if err != nil {
			return fmt.Errorf("reading the patch of %q: %w", f.Path, err)
		}
		patch.Write(exact)
	}
	_, err := patch.WriteTo(a.stdout)
	return err
}

// showDiff prints a diff for reading.
func showDiff(out *console.Console, d view.Diff) {
	for _, f := range d.Files {
		if f.Omitted != "" {
			out.Print(console.Yellow.Of("%s is not shown: %s", quotePath(f.Path), f.Omitted))
		}
		inHunk := false
		for line := range strings.Lines(f.Patch) {
			line, style := strings.TrimSuffix(line, "\n"), console.Plain
			if line == "GIT binary patch" {
				out.Print(console.Faint.Of("binary file"))
				break
			}
			switch {
			case strings.HasPrefix(line, "@@"):
				inHunk, style = true, console.Cyan
			case !inHunk || strings.HasPrefix(line, "diff "):
				inHunk, style = false, console.Bold
			case strings.HasPrefix(line, "+"):
				style = console.Green
			case strings.HasPrefix(line, "-"):
				style = console.Red
			}
			out.Print(style.Of("%s", spellControls(line)))
		}
	}
}

// spellControls spells control characters as a pager does, so that a change to one can be seen.
func spellControls(line string) string {
	var b strings.Builder
	for _, r := range line {
		switch {
		case (r < ' ' && r != '\t') || r == 0x7f:
			b.WriteString("^" + string(r^0x40))
		case r > '~' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)):
			fmt.Fprintf(&b, "<%U>", r)
		default:
			b.WriteRune(r)
		}
	}
	return b.String()
}
