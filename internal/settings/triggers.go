package settings

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/trellis-flow/trellis/internal/schema"
	"github.com/trellis-flow/trellis/internal/secret"
)

// Schedule is a [schedules.NAME] row. It converts to a view.ScheduleSpec, which explains the fields.
type Schedule struct {
	Workflow, Cron, Every, Timezone, Overlap, CatchUp string

	Input            json.RawMessage
	Title, Workspace string
	BudgetUSD        *float64
	Worktree         bool
}

// Channel is a [notify.NAME] row.
type Channel struct {
	// URL may hold a secret. URLSecret and Sign name secrets.
	URL, URLSecret, Sign string
	Format               string
	On, Workflows        []string
}

// secretRow says where a secret's value is.
type secretRow struct{ env, file string }

var secretName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

func (s *Settings) addTriggerTables(d *document, top fields) {
	if d.values["schedules"] != nil || d.values["notify"] != nil || d.values["secrets"] != nil {
		s.document, s.Schedules, s.Notify, s.secretRows = d, map[string]Schedule{}, map[string]Channel{}, map[string]secretRow{}
	}
	base := filepath.Dir(s.File)
	top["schedules"] = rows(d, "schedules", "workflow", top, s.Schedules, func(r *Schedule) fields {
		return fields{
			"workflow": text(&r.Workflow), "cron": text(&r.Cron), "every": text(&r.Every), "timezone": text(&r.Timezone),
			"overlap": text(&r.Overlap), "catch_up": text(&r.CatchUp), "input": anyValue(&r.Input), "title": text(&r.Title),
			"workspace": directory(&r.Workspace, base), "budget_usd": amount(&r.BudgetUSD), "worktree": boolean(&r.Worktree),
		}
	})
	top["notify"] = rows(d, "notify", "", top, s.Notify, func(c *Channel) fields {
		return fields{
			"url": text(&c.URL), "url_secret": text(&c.URLSecret), "sign": text(&c.Sign),
			"format": text(&c.Format), "on": list(&c.On), "workflows": list(&c.Workflows),
		}
	})
	top["secrets"] = func(value any) error {
		table, ok := value.(map[string]any)
		if !ok {
			return errors.New("must be a table, headed [secrets]")
		}
		for _, name := range slices.Sorted(maps.Keys(table)) {
			var row secretRow
			key := []string{"secrets", name}
			switch cells, isTable := table[name].(map[string]any); {
			case !secretName.MatchString(name):
				d.report(key, "%q cannot name a secret; agents get it as a variable, so use letters, digits and underscores", name)
			case isTable && !d.apply(key, cells, fields{"env": text(&row.env), "file": directory(&row.file, base)}, top):
			case (row.env == "") == (row.file == ""): // it may be the secret itself, so it is not quoted
				d.report(key, `secrets.%s must say where its value is: { env = "VARIABLE" } or { file = "PATH" }`, name)
			default:
				s.secretRows[name] = row
			}
		}
		return nil
	}
}

func anyValue(into *json.RawMessage) field {
	return func(value any) (err error) {
		if *into, err = schema.Encode(value); err != nil {
			return fmt.Errorf("has no form in JSON: %w", err)
		}
		return nil
	}
}

func amount(into **float64) field {
	return func(value any) error {
		n, ok := value.(float64)
		if whole, isWhole := value.(int64); isWhole {
			n, ok = float64(whole), true
		}
		if !ok || math.IsNaN(n) || n < 0 || math.IsInf(n, 0) {
			return mustBe(value, "a number of dollars, such as 5 or 0.5")
		}
		*into = &n
		return nil
	}
}

func (s *Settings) readSecrets(env func(string) string) *secret.Set {
	if len(s.secretRows) == 0 {
		return nil
	}
	all := map[string]secret.Secret{}
	for name, row := range s.secretRows {
		var found secret.Secret
		problem := "the file " + row.file + " is empty"
		if row.env != "" {
			found.Value, found.Variable, problem = env(row.env), row.env, "the variable "+row.env+" is empty or not exported"
		} else if text, err := readText(row.file); err != nil {
			problem = fmt.Sprintf("cannot read %s: %v", row.file, cmp.Or(errors.Unwrap(err), err))
		} else {
			found.Value = string(text)
		}
		// A key of several lines may need its last line ending.
		if line := strings.TrimSpace(found.Value); !strings.Contains(line, "\n") {
			found.Value = line
		}
		if found.Value == "" {
			found.Problem = problem
		}
		all[name] = found
	}
	return secret.New(all)
}

// Mistake is something wrong in [secrets], [schedules] or [notify].
type Mistake struct {
	// Key is the path to the key or the row.
	Key  []string
	Text string
}

// Mistakes returns nil if none are given, and otherwise each as an *Error with its line.
func (s *Settings) Mistakes(found []Mistake) error {
	if len(found) == 0 {
		return nil
	}
	d := *s.document
	for _, m := range found {
		d.report(m.Key, "%s: %s", strings.Join(m.Key, "."), m.Text)
	}
	return d.err()
}
