package settings

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

func readText(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return data, err
}

// document is a settings file that is valid TOML.
type document struct {
	path        string
	text        []byte
	values      map[string]any
	expressions []expression
	problems    []problem
}

// expression is a table's header or a key with its value.
type expression struct {
	// key is the whole path, that of the enclosing table included.
	key    []string
	header bool
	// start and end are offsets: of a header's key, or of a key and its value.
	start, end int
}

type problem struct {
	line int
	text string
}

func parse(path string, text []byte) (*document, error) {
	d := &document{path: path, text: text}
	if err := toml.Unmarshal(text, &d.values); err != nil {
		where := path
		if at, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ := at.Position()
			where = fmt.Sprintf("%s:%d", path, line)
		}
		return nil, &Error{where, "not valid TOML in UTF-8: " + strings.TrimPrefix(err.Error(), "toml: ")}
	}
	var p unstable.Parser
	var table []string
	for p.Reset(text); p.NextExpression(); {
		node := p.Expression()
		e := expression{header: node.Kind != unstable.KeyValue, start: len(text)}
		for keys := node.Key(); keys.Next(); {
			key := keys.Node()
			e.key = append(e.key, string(key.Data))
			e.start, e.end = min(e.start, int(key.Raw.Offset)), int(key.Raw.Offset+key.Raw.Length)
		}
		if e.header {
			table = e.key
		} else {
			e.key, e.end = slices.Concat(table, e.key), int(node.Raw.Offset+node.Raw.Length)
		}
		d.expressions = append(d.expressions, e)
	}
	return d, p.Error()
}

func under(key, prefix []string) bool {
	return len(key) >= len(prefix) && slices.Equal(key[:len(prefix)], prefix)
}

// report notes a problem at the first line that mentions key, or else the nearest table around it.
func (d *document) report(key []string, format string, args ...any) {
	at := -1
	for n := len(key); at < 0; n-- {
		at = slices.IndexFunc(d.expressions, func(e expression) bool { return under(e.key, key[:n]) })
	}
	line := 1 + bytes.Count(d.text[:d.expressions[at].start], []byte("\n"))
	d.problems = append(d.problems, problem{line, fmt.Sprintf(format, args...)})
}

// apply hands each key of a table to its field. top is the file's top level, for a key that belongs there.
func (d *document) apply(at []string, value any, known, top fields) bool {
	table, ok := value.(map[string]any)
	if !ok {
		d.report(at, "%s must be a table, headed [%[1]s]", strings.Join(at, "."))
		return false
	}
	before := len(d.problems)
	for _, name := range slices.Sorted(maps.Keys(table)) {
		key := slices.Concat(at, []string{name})
		spelled := strings.Join(key, ".")
		switch {
		case known[name] != nil:
			if err := known[name](table[name]); err != nil {
				d.report(key, "%s %v", spelled, err)
			}
		case name == "token":
			d.report(key, "the token does not belong in this file; set TRELLIS_TOKEN, or let Trellis generate one")
		case Secret(variable(name)):
			d.report(key, "%s does not belong in this file; set %s", name, variable(name))
		case top[name] != nil:
			d.report(key, "unknown key %q; move %s above the first [table]", spelled, name)
		default:
			d.report(key, "unknown key %q; %s", spelled, suggest(name, slices.Sorted(maps.Keys(known))))
		}
	}
	return len(d.problems) == before
}

func suggest(name string, known []string) string {
	name = strings.ToLower(name)
	distance := func(key string) int { return levenshtein.ComputeDistance(name, key) }
	best := slices.MinFunc(known, func(a, b string) int { return cmp.Compare(distance(a), distance(b)) })
	if distance(best) <= max(2, len(best)/3) {
		return "did you mean " + best + "?"
	}
	return "expected " + strings.Join(known, ", ")
}

// rows is the field of a table such as [pools], whose own tables become the rows of into.
func rows[R any](d *document, section, required string, top fields, into map[string]R, columns func(*R) fields) field {
	return func(value any) error {
		table, ok := value.(map[string]any)
		if !ok {
			return fmt.Errorf("must hold tables, each headed [%s.NAME]", section)
		}
		for _, name := range slices.Sorted(maps.Keys(table)) {
			var row R
			key := []string{section, name}
			if !d.apply(key, table[name], columns(&row), top) {
				continue
			}
			cells, _ := table[name].(map[string]any)
			if required != "" && (cells[required] == nil || cells[required] == "") {
				d.report(key, "[%s.%s] needs a %s", section, name, required)
			}
			into[name] = row
		}
		return nil
	}
}

func (s *Settings) applyFile(path string, content []byte) error {
	d, err := parse(path, content)
	if err != nil || len(d.values) == 0 {
		return err
	}
	top := s.fields(filepath.Dir(s.File))
	top["workflows"] = rows(d, "workflows", "target", top, s.Workflows, func(w *Workflow) fields {
		return fields{"target": text(&w.Target), "pool": text(&w.Pool)}
	})
	top["pools"] = rows(d, "pools", "capacity", top, s.Pools, func(p *Pool) fields {
		return fields{"capacity": count(&p.Capacity, 0)}
	})
	top["agents"] = rows(d, "agents", "", top, s.Agents, func(a *Agent) fields {
		return fields{"command": list(&a.Command), "env": variables(&a.Env), "kind": text(&a.Kind)}
	})
	top["worktrees"] = func(value any) error {
		d.apply([]string{"worktrees"}, value, fields{"copy": patterns(&s.Worktrees.Copy), "setup": list(&s.Worktrees.Setup)}, top)
		return nil
	}
	top["retention"] = func(value any) error {
		d.apply([]string{"retention"}, value, fields{"runs": age(&s.Retention)}, top)
		return nil
	}
	top["sandbox"] = func(value any) error {
		d.apply([]string{"sandbox"}, value, s.Sandbox.fields(filepath.Dir(s.File)), top)
		s.Sandbox.Workspaces = append(s.Sandbox.Workspaces, filepath.Dir(s.File))
		return nil
	}
	top["oidc"] = s.oidcTable(d, top)
	s.addTriggerTables(d, top)
	d.apply(nil, d.values, top, nil)
	return d.err()
}

// err returns the problems in the order of their lines, each as an *Error.
func (d *document) err() error {
	slices.SortStableFunc(d.problems, func(a, b problem) int { return a.line - b.line })
	errs := make([]error, len(d.problems))
	for i, p := range d.problems {
		errs[i] = &Error{fmt.Sprintf("%s:%d", d.path, p.line), p.text}
	}
	return errors.Join(errs...)
}
