package schema

import (
	"reflect"
	"slices"
	"strings"
)

// member is a field of a struct under the key that encoding/json gives it.
type member struct {
	reflect.StructField
	key                      string
	depth                    int
	tagged, quoted, optional bool
}

// members follows the rules of encoding/json: the fields of an embedded struct with no name in its tag
// are promoted, and of several with one key the shallowest wins, then the tagged one, and otherwise none.
func members(t reflect.Type) []member {
	all := candidates(t, nil)
	var winners []member
	for i, m := range all {
		beaten := false
		for j, rival := range all {
			beaten = beaten || i != j && rival.key == m.key && (rival.depth < m.depth || rival.depth == m.depth && (rival.tagged || !m.tagged))
		}
		if !beaten {
			winners = append(winners, m)
		}
	}
	return winners
}

func candidates(t reflect.Type, outer []reflect.Type) (all []member) {
	if slices.Contains(outer, t) {
		return nil
	}
	for _, f := range fields(t) {
		options := strings.Split(f.Tag.Get("json"), ",")
		m := member{StructField: f, key: options[0], depth: len(outer), tagged: options[0] != "" && !strings.ContainsAny(options[0], "\\\"'`")}
		if !m.tagged {
			m.key = f.Name
		}
		inner := f.Type
		if inner.Kind() == reflect.Pointer && inner.Name() == "" {
			inner = inner.Elem()
		}
		zero := reflect.Zero(inner)
		scalar := zero.CanInt() || zero.CanUint() || zero.CanFloat() || inner.Kind() == reflect.Bool || inner.Kind() == reflect.String
		m.quoted = scalar && slices.Contains(options[1:], "string")
		m.optional = slices.Contains(options[1:], "omitempty") || slices.Contains(options[1:], "omitzero")
		switch embedded := f.Anonymous && inner.Kind() == reflect.Struct; {
		case embedded && !m.tagged:
			all = append(all, candidates(inner, append(slices.Clip(outer), t))...)
		case embedded || f.IsExported():
			all = append(all, m)
		}
	}
	return all
}

// fields returns the fields of a struct that JSON carries.
func fields(t reflect.Type) []reflect.StructField {
	var carried []reflect.StructField
	for f := range t.Fields() {
		if (f.IsExported() || f.Anonymous) && f.Tag.Get("json") != "-" {
			carried = append(carried, f)
		}
	}
	return carried
}
