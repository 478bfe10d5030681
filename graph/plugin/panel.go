package plugin

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"reflect"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/internal/schema"
	"github.com/trellis-flow/trellis/internal/wire"
)

// Markdown declares a panel of text. HTML in it is shown as text.
func Markdown(name string, text func(context.Context, Run) (string, error), options ...Option) graph.Part {
	d := declare(wire.CallPanel, "panel "+name, text != nil, options)
	return panel(d, name, wire.PanelMarkdown, text, func(c *wire.PanelContent, text string) error {
		c.Markdown = text
		return nil
	})
}

// KeyValue declares a panel with a line for each JSON field of T, which is a struct or a map.
func KeyValue[T any](name string, value func(context.Context, Run) (T, error), options ...Option) graph.Part {
	d := declare(wire.CallPanel, "panel "+name, value != nil, options)
	t := d.encodable(reflect.TypeFor[T]())
	if t.Kind() != reflect.Struct && t.Kind() != reflect.Map {
		d.report("its value has type %s; it must be a struct or a map", schema.Name(t))
	}
	return panel(d, name, wire.PanelKeyValue, value, func(c *wire.PanelContent, v T) (err error) {
		c.Pairs, err = members(v)
		return err
	})
}

// Table declares a panel with a column for each JSON field of Row, which is a struct.
func Table[Row any](name string, rows func(context.Context, Run) ([]Row, error), options ...Option) graph.Part {
	d := declare(wire.CallPanel, "panel "+name, rows != nil, options)
	columns, err := columnsOf(reflect.TypeFor[Row]())
	if err != nil {
		d.report("%v", err)
	}
	return panel(d, name, wire.PanelTable, rows, func(c *wire.PanelContent, rows []Row) (err error) {
		if len(rows) > 0 {
			c.Table, err = tabulate(columns, rows)
		}
		return err
	})
}

// Point is one value of a chart. Labels and series are drawn in the order in which they first appear.
// Points with the same Label and Series add up, and a series is zero where it has none.
type Point struct {
	// Label is the point's place on the horizontal axis.
	Label string
	// Series may be empty in a chart that has only one.
	Series string
	Value  float64
}

// BarChart declares a panel that draws points as bars.
func BarChart(name string, points func(context.Context, Run) ([]Point, error), options ...Option) graph.Part {
	return panel(declare(wire.CallPanel, "panel "+name, points != nil, options), name, wire.PanelChart, points, plot(wire.ChartBars))
}

// LineChart declares a panel that draws each series of points as a line.
func LineChart(name string, points func(context.Context, Run) ([]Point, error), options ...Option) graph.Part {
	return panel(declare(wire.CallPanel, "panel "+name, points != nil, options), name, wire.PanelChart, points, plot(wire.ChartLines))
}

// Element declares a panel that a custom element draws. script is the path, among the
// workflow's [Assets], of an ES module whose default export is the element's class. The
// element finds what data returns in this.trellis.data; data may be nil.
//
// The script is part of the dashboard's page, and can do all that the person signed in there can.
func Element[T any](name, script string, data func(context.Context, Run) (T, error), options ...Option) graph.Part {
	d := declare(wire.CallPanel, "panel "+name, true, options)
	d.script = script
	d.encodable(reflect.TypeFor[T]())
	if data == nil {
		data = func(context.Context, Run) (none T, _ error) { return none, nil }
	}
	return panel(d, name, wire.PanelElement, data, func(c *wire.PanelContent, v T) (err error) {
		c.Data, err = schema.Encode(v)
		return err
	})
}

func panel[T any](d *declaration, name string, kind wire.PanelKind,
	read func(context.Context, Run) (T, error), fill func(*wire.PanelContent, T) error,
) graph.Part {
	d.name(name)
	d.panel = kind
	d.run = func(ctx context.Context, call wire.PluginCall) (reply wire.PluginReply, _ error) {
		value, err := read(ctx, Run(call.Run))
		if err != nil {
			return reply, err
		}
		content := wire.PanelContent{Kind: kind}
		if err := fill(&content, value); err != nil {
			return reply, fmt.Errorf("its value cannot be shown: %w", err)
		}
		reply.Content, err = schema.Encode(content)
		return reply, err
	}
	return d.part()
}

// encodable reports a problem if JSON cannot carry t. It returns what t points to, or t.
func (d *declaration) encodable(t reflect.Type) reflect.Type {
	if err := schema.Encodes(t); err != nil {
		d.report("%v", err)
	}
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

// members returns the fields of a value's JSON object in order; none for null.
func members(value any) ([]wire.Pair, error) {
	raw, err := schema.Encode(value)
	if err != nil {
		return nil, err
	}
	d := json.NewDecoder(bytes.NewReader(raw))
	if open, _ := d.Token(); open != nil && open != json.Delim('{') { // raw is valid JSON
		return nil, fmt.Errorf("%T is not encoded as a JSON object", value)
	}
	var pairs []wire.Pair
	for d.More() {
		key, _ := d.Token()
		pair := wire.Pair{Key: fmt.Sprint(key)}
		if err := d.Decode(&pair.Value); err != nil {
			return nil, err
		}
		pairs = append(pairs, pair)
	}
	return pairs, nil
}

func columnsOf(row reflect.Type) ([]string, error) {
	raw, err := schema.For(row)
	if err != nil {
		return nil, err
	}
	var s struct{ Properties json.RawMessage }
	if err := json.Unmarshal(raw, &s); err != nil {
		return nil, err
	}
	fields, _ := members(s.Properties) // an object, or nothing
	if len(fields) == 0 {
		return nil, fmt.Errorf("its rows have type %s; they must be structs with exported fields", schema.Name(row))
	}
	columns := make([]string, len(fields))
	for i, f := range fields {
		columns[i] = f.Key
	}
	return columns, nil
}

func tabulate[Row any](columns []string, rows []Row) (*wire.Table, error) {
	table, size := &wire.Table{Columns: columns}, 0
	for i := range rows {
		raw, err := schema.Encode(&rows[i])
		if err != nil {
			return nil, err
		}
		var fields map[string]json.RawMessage
		if err := json.Unmarshal(raw, &fields); err != nil {
			return nil, err
		}
		cells := make([]json.RawMessage, len(columns))
		for j, column := range columns {
			cells[j] = fields[column]
			size += len(cells[j]) + 1
		}
		if size > wire.MaxPluginBody {
			return nil, errTooLarge
		}
		table.Rows = append(table.Rows, cells)
	}
	return table, nil
}

func plot(style wire.ChartStyle) func(*wire.PanelContent, []Point) error {
	return func(c *wire.PanelContent, points []Point) error {
		if len(points) == 0 {
			return nil
		}
		chart := &wire.Chart{Style: style}
		labels, series := map[string]int{}, map[string]int{}
		for _, p := range points {
			if math.IsNaN(p.Value) || math.IsInf(p.Value, 0) {
				return fmt.Errorf("the point at %q is %g", p.Label, p.Value)
			}
			if _, known := labels[p.Label]; !known {
				labels[p.Label], chart.Labels = len(labels), append(chart.Labels, p.Label)
			}
			if _, known := series[p.Series]; !known {
				series[p.Series], chart.Series = len(series), append(chart.Series, wire.Series{Name: p.Series})
			}
		}
		if len(labels)*len(series)*len("0,") > wire.MaxPluginBody {
			return errTooLarge
		}
		for i := range chart.Series {
			chart.Series[i].Values = make([]float64, len(labels))
		}
		for _, p := range points {
			chart.Series[series[p.Series]].Values[labels[p.Label]] += p.Value
		}
		c.Chart = chart
		return nil
	}
}
