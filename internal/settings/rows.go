package settings

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/google/renameio/v2"

	"github.com/trellis-flow/trellis/internal/schema"
)

// SaveWorkflow writes the row [workflows.NAME], and creates the file if need be.
// The file changes at once or not at all, and keeps its comments, order, line
// endings and permissions. It is written in UTF-8.
func SaveWorkflow(file, name string, w Workflow) error {
	return rewrite(file, func(d *document) []byte {
		row := []string{"workflows", name}
		header := slices.IndexFunc(d.expressions, func(e expression) bool { return e.header && slices.Equal(e.key, row) })
		cells := [][2]string{{"target", w.Target}, {"pool", w.Pool}}
		if header < 0 {
			return d.appendTable(d.splice(d.removals(row)), "workflows."+quoteKey(name), cells)
		}
		var edits []edit
		last := d.expressions[header]
		for _, cell := range cells {
			key := []string{"workflows", name, cell[0]}
			line := cell[0] + " = " + Quote(cell[1])
			switch at := slices.IndexFunc(d.expressions, func(e expression) bool { return slices.Equal(e.key, key) }); {
			case cell[1] == "":
				edits = append(edits, d.removals(key)...)
			case at >= 0:
				last = d.expressions[at]
				edits = append(edits, edit{last.start, last.end, line})
			default:
				_, end := d.lineOf(last)
				edits = append(edits, edit{end, end, d.newline() + line})
			}
		}
		return d.splice(edits)
	}, workflowIs(name, &w))
}

// DeleteWorkflow removes the row [workflows.NAME], if there is one, with the care of SaveWorkflow.
func DeleteWorkflow(file, name string) error {
	return rewrite(file, func(d *document) []byte { return d.splice(d.removals([]string{"workflows", name})) }, workflowIs(name, nil))
}

// AddPool writes the row [pools.NAME], which the file must lack, with the care of SaveWorkflow.
func AddPool(file, name string, p Pool) error {
	return rewrite(file, func(d *document) []byte {
		return fmt.Appendf(d.appendTable(slices.Clone(d.text), "pools."+quoteKey(name), nil), "capacity = %d%s", p.Capacity, d.newline())
	}, poolIs(name, &p))
}

// DeletePool removes the row [pools.NAME], if there is one, with the care of SaveWorkflow.
func DeletePool(file, name string) error {
	return rewrite(file, func(d *document) []byte { return d.splice(d.removals([]string{"pools", name})) }, poolIs(name, nil))
}

// ReadRows returns the workflows and pools of the file as it is now. A file that does not exist has none.
func ReadRows(file string) (map[string]Workflow, map[string]Pool, error) {
	s := defaults()
	text, err := readText(file)
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		err = s.applyFile(file, text)
	}
	return s.Workflows, s.Pools, err
}

// outcome is what an edit must achieve, and what to say if it does not.
type outcome struct {
	holds   func(*Settings) bool
	refusal string
}

func workflowIs(name string, want *Workflow) outcome {
	return outcome{
		func(s *Settings) bool { return rowIs(s.Workflows, name, want) },
		fmt.Sprintf("cannot edit workflow %s, because of how the file is laid out; give each workflow a [workflows.NAME] table with a target", name),
	}
}

func poolIs(name string, want *Pool) outcome {
	return outcome{
		func(s *Settings) bool { return rowIs(s.Pools, name, want) },
		fmt.Sprintf("cannot edit pool %s, because of how the file is laid out; give each pool a [pools.NAME] table with a capacity", name),
	}
}

// rowIs reports whether a row reads as want, or is absent if want is nil.
func rowIs[R comparable](rows map[string]R, name string, want *R) bool {
	got, present := rows[name]
	return present == (want != nil) && (!present || got == *want)
}

// rewrite applies change to the file, provided that it has the outcome.
func rewrite(file string, change func(*document) []byte, want outcome) error {
	if target, err := filepath.EvalSymlinks(file); err == nil {
		file = target
	}
	// The file is replaced, so editors of different rows take turns on its directory.
	dir, err := os.Open(filepath.Dir(file))
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := syscall.Flock(int(dir.Fd()), syscall.LOCK_EX); err != nil {
		return fmt.Errorf("lock %s: %w", dir.Name(), err)
	}
	before, err := readText(file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	d, err := parse(file, before)
	if err != nil {
		return err
	}
	if err := defaults().applyFile(file, before); err != nil {
		return err
	}
	after := change(d)
	s := defaults()
	if s.applyFile(file, after) != nil || !want.holds(s) {
		return &Error{file, want.refusal}
	}
	if bytes.Equal(before, after) {
		return nil
	}
	return renameio.WriteFile(file, after, 0o644, renameio.WithTempDir(dir.Name()))
}

// edit replaces the text between two offsets.
type edit struct {
	start, end int
	text       string
}

func (d *document) splice(edits []edit) []byte {
	slices.SortStableFunc(edits, func(a, b edit) int { return a.start - b.start })
	var out []byte
	at := 0
	for _, e := range edits {
		out = append(append(out, d.text[at:max(at, e.start)]...), e.text...)
		at = e.end
	}
	return append(out, d.text[at:]...)
}

// removals deletes all that lies under a key, except for comments.
func (d *document) removals(key []string) []edit {
	var edits []edit
	for _, e := range d.expressions {
		if !under(e.key, key) {
			continue
		}
		start, end := d.lineOf(e)
		if comment := bytes.IndexByte(d.text[e.end:end], '#'); comment >= 0 {
			edits = append(edits, edit{start, e.end + comment, ""})
			continue
		}
		end += bytes.IndexByte(d.text[end:], '\n') + 1
		if e.header && bytes.HasSuffix(d.text[:start], []byte("\n"+d.newline())) {
			start -= len(d.newline())
		}
		edits = append(edits, edit{start, end, ""})
	}
	return edits
}

// lineOf returns the offsets of the lines that e is on, short of the last line ending.
func (d *document) lineOf(e expression) (start, end int) {
	start, end = bytes.LastIndexByte(d.text[:e.start], '\n')+1, len(d.text)
	if n := bytes.IndexAny(d.text[e.end:], "\r\n"); n >= 0 {
		end = e.end + n
	}
	return start, end
}

func (d *document) newline() string {
	if bytes.Contains(d.text, []byte("\r\n")) {
		return "\r\n"
	}
	return "\n"
}

func (d *document) appendTable(text []byte, header string, cells [][2]string) []byte {
	newline := d.newline()
	for len(text) > 0 && !bytes.HasSuffix(text, []byte("\n"+newline)) {
		text = append(text, newline...)
	}
	text = append(text, "["+header+"]"+newline...)
	for _, cell := range cells {
		if cell[1] != "" {
			text = append(text, cell[0]+" = "+Quote(cell[1])+newline...)
		}
	}
	return text
}

var bareKey = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

func quoteKey(key string) string {
	if bareKey.MatchString(key) {
		return key
	}
	return Quote(key)
}

// Quote returns s as a TOML string, which a JSON string is once DEL is escaped.
func Quote(s string) string {
	raw, _ := schema.Encode(s) // a string always encodes
	return strings.ReplaceAll(string(raw), "\x7f", `\u007f`)
}
