package steps

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/internal/clip"
)

const (
	workbenchName = ".workbench"
	// maxIndex bounds what the index adds to a prompt.
	maxIndex = 100
	// maxQuotes bounds the artifacts that are quoted to a judge.
	maxQuotes = 8
)

// Workbench is where a workflow and its agents keep files that are no part of the work
// itself. A workspace has one, which git ignores. The paths are absolute.
type Workbench struct {
	Dir string
	// Notes is for findings and decisions, Artifacts for long output, and Scripts for what may be run again.
	Notes, Artifacts, Scripts string
}

// Workbench returns the workspace's workbench, and makes it if need be. From
// then on, each step's first message ends with its place and its index.
func (c *Context) Workbench() (Workbench, error) {
	w := workbenchOf(c)
	err := w.create()
	for _, dir := range []string{w.Notes, w.Artifacts, w.Scripts} {
		if err == nil {
			err = os.MkdirAll(dir, 0o777)
		}
	}
	return w, err
}

func workbenchOf(c *Context) Workbench {
	dir := filepath.Join(graph.Task(c).Workspace, workbenchName)
	return Workbench{Dir: dir, Notes: filepath.Join(dir, "notes"), Artifacts: filepath.Join(dir, "artifacts"), Scripts: filepath.Join(dir, "scripts")}
}

// create makes the top directory. An owner who wants it in git can empty the .gitignore.
func (w Workbench) create() error {
	if !filepath.IsAbs(w.Dir) {
		return errors.New("a workbench needs the context of a node's body")
	}
	ignore := filepath.Join(w.Dir, ".gitignore")
	if _, err := os.Stat(ignore); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return writeText(ignore, "*\n")
}

// notesDir holds the notes that the ready-made steps of one workflow write.
func notesDir(c *Context) string { return filepath.Join(workbenchOf(c).Notes, graph.Task(c).Workflow) }

func notePath(c *Context, step, suffix string) string {
	return filepath.Join(notesDir(c), strings.NewReplacer("%", "%25", "/", "%2F").Replace(step)+suffix)
}

type workbenchFile struct {
	path string
	fs.FileInfo
}

// newest lists the files under dirs, the newest first.
func newest(dirs ...string) (files []workbenchFile) {
	for _, dir := range dirs {
		// Agents come and go in these directories, so what cannot be read is left out.
		_ = filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
			if err == nil && d.Type().IsRegular() && !strings.HasPrefix(d.Name(), ".") {
				if info, err := d.Info(); err == nil {
					files = append(files, workbenchFile{path, info})
				}
			}
			return nil
		})
	}
	slices.SortStableFunc(files, func(a, b workbenchFile) int { return b.ModTime().Compare(a.ModTime()) })
	return files
}

// quoteArtifacts returns the ends of the newest artifacts that are text.
func (w Workbench) quoteArtifacts() string {
	var quotes []string
	for _, f := range newest(w.Artifacts) {
		if end := f.end(); end != "" && !strings.Contains(end, "\x00") {
			quotes = append(quotes, "## "+oneLine(strings.TrimPrefix(f.path, w.Dir+string(filepath.Separator)))+"\n\n"+end)
		}
		if len(quotes) == maxQuotes {
			break
		}
	}
	return cmp.Or(strings.Join(quotes, "\n\n"), "There are none.")
}

// end returns about the last maxReport bytes of a file, or "".
func (b workbenchFile) end() string {
	f, err := os.Open(b.path)
	if err != nil {
		return ""
	}
	defer f.Close()
	raw, _ := io.ReadAll(io.NewSectionReader(f, max(0, b.Size()-maxReport-1), maxReport+1)) // what was read will do
	return strings.TrimSpace(clip.Tail(string(raw), maxReport))
}

// Index lists the newest files of the workbench in Markdown, each with its size and first line, and saves that as INDEX.md.
func (w Workbench) Index() (string, error) {
	files := newest(w.Notes, w.Artifacts, w.Scripts)
	var lines []string
	for _, f := range files[:min(len(files), maxIndex)] {
		name := strings.TrimPrefix(f.path, w.Dir+string(filepath.Separator))
		lines = append(lines, oneLine(fmt.Sprintf("- %s (%d bytes) %s", name, f.Size(), firstLine(f.path))))
	}
	slices.Sort(lines)
	if len(files) > maxIndex {
		lines = append(lines, fmt.Sprintf("- and %d older files", len(files)-maxIndex))
	}
	index := strings.Join(lines, "\n")
	return index, writeText(filepath.Join(w.Dir, "INDEX.md"), "# Workbench\n\n"+index+"\n")
}

// firstLine returns what a text file seems to be about, or "".
func firstLine(path string) string {
	f, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer f.Close()
	head, _ := io.ReadAll(io.LimitReader(f, 1024)) // what was read will do
	for line := range strings.Lines(strings.TrimPrefix(string(head), "\ufeff")) {
		if text := clip.Head(strings.Trim(line, "# \t\r\n"), 100); !utf8.ValidString(text) || strings.Contains(text, "\x00") {
			return ""
		} else if text != "" && !strings.HasPrefix(line, "#!") {
			return text
		}
	}
	return ""
}

// workbenchPrompt returns the end of a first message: nothing, unless the workbench is in use.
// In a system prompt, an index that changes would spoil the provider's cache.
func workbenchPrompt(c *Context) (string, error) {
	w := workbenchOf(c)
	if _, err := os.Stat(w.Notes); errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	index, err := w.Index()
	if index == "" {
		index = "Nothing yet."
	}
	return "\n\n" + prompt("workbench", "dir", w.Dir, "index", index), err
}
