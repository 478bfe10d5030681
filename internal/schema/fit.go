package schema

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Fit is what decoding would make of a value. Each list holds up to twenty problems.
type Fit struct {
	// Value is the same value, spelt so that it decodes: 3.0 and 1e3 are 3 and 1000 where an integer is due,
	// and "5m" is its nanoseconds where a duration is.
	Value json.RawMessage
	// Invalid holds what cannot be decoded.
	Invalid []Problem
	// Inexact holds that too, and all that decoding would alter or ignore.
	Inexact []Problem
	// Lost holds the fields and elements, other than zeros, for which the type has no place.
	Lost []Problem
}

// Fit compares a payload, which is empty for none, with the shape.
func (s Shape) Fit(payload json.RawMessage) Fit {
	w := walker{Fit: Fit{Value: payload}}
	switch {
	case len(payload) == 0 && s.Optional:
	case len(payload) == 0:
		w.invalid("is missing")
	case string(payload) == "null" && !s.Nullable:
		w.invalid("must not be null")
	default:
		return s.walk(payload, 0)
	}
	return w.Fit
}

func (s Shape) walk(value json.RawMessage, part int) Fit {
	w := walker{shape: s, source: value, in: json.NewDecoder(bytes.NewReader(value))}
	if !json.Valid(value) {
		w.invalid("is not JSON: %v", json.Unmarshal(value, new(any)))
	} else if s.Parts[part].Kind != kindRaw {
		w.in.UseNumber()
		w.value(s.Parts[part])
	}
	w.Value = append(w.Value, value[w.copied:]...)
	return w.Fit
}

// walker reads valid JSON as tokens, since decoding hides a repeated key. So no read of it fails.
type walker struct {
	Fit
	shape  Shape
	source []byte
	copied int // the length of source that Value covers
	in     *json.Decoder
	path   []string
}

func (w *walker) note(list *[]Problem, format string, args ...any) {
	if len(*list) < maxProblems {
		path := ""
		for _, name := range w.path {
			path = pointer(path, name)
		}
		*list = append(*list, Problem{Path: path, Message: fmt.Sprintf(format, args...)})
	}
}

func (w *walker) invalid(format string, args ...any) {
	w.note(&w.Invalid, format, args...)
	w.note(&w.Inexact, format, args...)
}

// since returns the text of what has been read after an offset.
func (w *walker) since(offset int64) []byte {
	return bytes.TrimLeft(w.source[offset:w.in.InputOffset()], ",: \t\r\n")
}

func (w *walker) token() json.Token {
	start := w.in.InputOffset()
	token, _ := w.in.Token()
	// Decoding puts U+FFFD in place of invalid UTF-8 and of half a surrogate pair.
	if text, _ := token.(string); strings.Contains(text, "\uFFFD") {
		spelt := string(w.since(start))
		if strings.Count(text, "\uFFFD") > strings.Count(spelt, "\uFFFD")+strings.Count(strings.ReplaceAll(spelt, `\uFFFD`, `\ufffd`), `\ufffd`) {
			w.note(&w.Inexact, "has text that is not valid Unicode")
		}
	}
	return token
}

// skip passes a value, and reports whether it is other than a zero.
func (w *walker) skip() bool {
	var v any
	_ = w.in.Decode(&v)
	return !isZero(v)
}

func isZero(v any) bool {
	switch v := v.(type) {
	case map[string]any:
		for _, field := range v {
			if !isZero(field) {
				return false
			}
		}
		return true
	case []any:
		return len(v) == 0
	case json.Number:
		return isZeroNumber(string(v))
	}
	return v == nil || v == false || v == "" || v == time.Time{}.Format(time.RFC3339)
}

func (w *walker) value(p part) {
	if p.Kind == kindRaw {
		_ = w.in.Decode(new(json.RawMessage))
		return
	}
	start, before := w.in.InputOffset(), len(w.Invalid)
	switch token := w.token().(type) {
	case nil: // the zero of any type
		return
	case bool:
		w.expect(p, "boolean")
	case string:
		if p.Duration {
			w.duration(token, len(w.since(start)))
		} else {
			w.text(p, token)
		}
	case json.Number:
		w.number(p, string(token))
	case json.Delim:
		if token == '[' {
			w.array(p)
		} else {
			w.object(p)
		}
	}
	if p.decoder != nil && len(w.Invalid) == before {
		if err := Decode(w.since(start), reflect.New(p.decoder).Interface()); err != nil {
			w.invalid("cannot be used: %v", err)
		}
	}
}

// expect reports whether p has rules for a value of a JSON type, and notes it if p takes no such value.
func (w *walker) expect(p part, got string) bool {
	var want string
	switch _, integer := integerSizes[p.Kind]; {
	case integer:
		want = "integer"
	case p.Kind == "bool":
		want = "boolean"
	case p.Kind == "float32", p.Kind == "float64", p.Kind == kindNumber:
		want = "number"
	case p.Kind == "string", p.Kind == kindTime, p.Kind == kindBytes, p.Kind == kindQuoted:
		want = "string"
	case p.Kind == kindArray:
		want = "array"
	case p.Kind == kindMap, p.Kind == kindStruct:
		want = "object"
	default:
		return false
	}
	fits := want == got || want == "integer" && got == "number" || p.Kind == kindBytes && got == "array"
	if !fits {
		w.invalid("must be %s, not %s", withArticle(want), withArticle(got))
	}
	return fits
}

func (w *walker) text(p part, text string) {
	if p.Kind == kindNumber && numeral.MatchString(text) || !w.expect(p, "string") {
		return
	}
	switch p.Kind {
	case kindTime:
		// Go reads some times that it cannot write again, such as one with the offset +24:00.
		var t time.Time
		err := t.UnmarshalText([]byte(text))
		if _, unwritable := t.MarshalText(); err != nil || unwritable != nil {
			w.invalid("must be a date and time with a zone, such as 2031-03-04T09:30:00Z")
		}
	case kindBytes:
		if _, err := base64.StdEncoding.DecodeString(text); err != nil {
			w.invalid("must be bytes in base64, such as aGk=")
		}
	case kindQuoted:
		if inner := w.shape.walk([]byte(text), p.Elem); inner.Inexact != nil || string(inner.Value) != text || text != strings.TrimSpace(text) {
			w.invalid("must be a string that holds the JSON of one %s", w.shape.Parts[p.Elem].Kind)
		}
	}
}

// respell replaces the token that has just been read, which has a length in bytes.
func (w *walker) respell(length int, with string) {
	end := int(w.in.InputOffset())
	w.Value = append(append(w.Value, w.source[w.copied:end-length]...), with...)
	w.copied = end
}

const notDuration = "must be a duration, such as 90s, 5m or 1h30m"

func (w *walker) duration(text string, length int) {
	if d, err := time.ParseDuration(strings.TrimSpace(text)); err != nil {
		w.invalid(notDuration)
	} else {
		w.respell(length, strconv.FormatInt(int64(d), 10))
	}
}

func (w *walker) number(p part, text string) {
	if !w.expect(p, "number") {
		return
	}
	if size, ok := integerSizes[p.Kind]; ok {
		digits, whole := wholeNumber(text)
		switch {
		case !whole:
			w.invalid("must be an integer, not a number")
		case !size.holds(digits):
			w.invalid("must be %s", size)
		case digits != text:
			w.respell(len(text), digits)
		}
	} else if bits, ok := map[string]int{"float32": 32, "float64": 64}[p.Kind]; ok {
		if f, err := strconv.ParseFloat(text, bits); err != nil {
			w.invalid("is too large for a %s", p.Kind)
		} else if rounded(text, f, bits) {
			w.note(&w.Inexact, "would become %s, the nearest %s", strconv.FormatFloat(f, 'f', -1, bits), p.Kind)
		}
	}
}

func (w *walker) array(p part) {
	var elem part
	if w.expect(p, "array") {
		elem = w.shape.Parts[p.Elem]
	}
	n := 0
	for ; w.in.More(); n++ {
		w.path = append(w.path, strconv.Itoa(n))
		if p.Len == nil || n < *p.Len {
			w.value(elem)
		} else if w.skip() {
			w.note(&w.Lost, "is past the end of an array of %d", *p.Len)
		}
		w.path = w.path[:len(w.path)-1]
	}
	w.token()
	if p.Len != nil && n != *p.Len {
		w.note(&w.Inexact, "must have a length of %d", *p.Len)
	}
}

func (w *walker) object(p part) {
	if !w.expect(p, "object") {
		p = part{}
	}
	seen := map[string]string{}
	for w.in.More() {
		key, _ := w.token().(string)
		w.path = append(w.path, key)
		place := key
		switch p.Kind {
		case kindStruct:
			place = w.field(p, key)
		case kindMap:
			place = w.key(w.shape.Parts[p.Key], key)
			w.value(w.shape.Parts[p.Elem])
		default:
			w.value(part{})
		}
		if first, repeated := seen[place]; repeated && first == key {
			w.note(&w.Inexact, "is given twice")
		} else if repeated {
			w.note(&w.Inexact, "is given twice, once as %s", first)
		}
		seen[place] = key
		w.path = w.path[:len(w.path)-1]
	}
	w.token()
}

// field reads the value of a struct's field, and returns the name under which the struct has it.
func (w *walker) field(p part, key string) string {
	i := slices.IndexFunc(p.Fields, func(f field) bool { return f.Name == key })
	if i < 0 {
		i = slices.IndexFunc(p.Fields, func(f field) bool { return strings.EqualFold(f.Name, key) })
	}
	if i >= 0 {
		w.value(w.shape.Parts[p.Fields[i].Part])
		return p.Fields[i].Name
	}
	names := make([]string, len(p.Fields))
	for i, f := range p.Fields {
		names[i] = f.Name
	}
	if w.skip() && !p.Unversioned {
		w.note(&w.Lost, "%s", unknownField(names))
	}
	if !p.Open {
		w.note(&w.Inexact, "%s", unknownField(names))
	}
	return key
}

// key checks a map's key, and returns it in the one spelling that all equal keys share.
func (w *walker) key(p part, key string) string {
	size, integer := integerSizes[p.Kind]
	switch {
	case p.Kind == kindTime:
		w.text(p, key)
	case integer && !size.holds(key):
		w.invalid("is not a valid key; a key must be %s", size)
	case integer:
		if n, err := strconv.ParseInt(key, 10, 64); err == nil {
			return strconv.FormatInt(n, 10)
		}
		return strings.TrimLeft(key, "0")
	}
	return key
}
