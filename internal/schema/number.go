package schema

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// numeral matches a JSON number: its sign, its whole part, its fraction and its exponent.
var numeral = regexp.MustCompile(`^(-?)(0|[1-9]\d*)(?:\.(\d+))?(?:[eE]([-+]?\d+))?$`)

// integerSize is the range of one of Go's integer types.
type integerSize struct {
	bits   int
	signed bool
}

var integerSizes = map[string]integerSize{
	"int8": {8, true}, "int16": {16, true}, "int32": {32, true}, "int64": {64, true}, "int": {strconv.IntSize, true},
	"uint8": {8, false}, "uint16": {16, false}, "uint32": {32, false}, "uint64": {64, false},
	"uint": {strconv.IntSize, false}, "uintptr": {strconv.IntSize, false},
}

func (s integerSize) holds(digits string) bool {
	_, err := strconv.ParseUint(digits, 10, s.bits)
	if s.signed {
		_, err = strconv.ParseInt(digits, 10, s.bits)
	}
	return err == nil
}

func (s integerSize) String() string {
	if s.signed {
		return fmt.Sprintf("an integer from %d to %d", int64(math.MinInt64)>>(64-s.bits), int64(math.MaxInt64)>>(64-s.bits))
	}
	return fmt.Sprintf("an integer from 0 to %d", uint64(math.MaxUint64)>>(64-s.bits))
}

func isZeroNumber(text string) bool {
	mantissa, _, _ := strings.Cut(strings.ToLower(text), "e")
	return strings.Trim(mantissa, "-0.") == ""
}

// wholeNumber spells a JSON number in plain digits, if it is whole. It leaves one with
// a huge exponent as it is, since a few bytes such as 1e999999999 could fill the memory.
func wholeNumber(text string) (digits string, whole bool) {
	if isZeroNumber(text) {
		return "0", true
	} else if !strings.ContainsAny(text, ".eE") {
		return text, true
	}
	m := numeral.FindStringSubmatch(text)
	exponent, _ := strconv.ParseInt(cmp.Or(m[4], "0"), 10, 32) // the nearest, if it is out of range
	significant := strings.TrimRight(m[2]+m[3], "0")
	zeros := exponent + int64(len(m[2])-len(significant))
	if zeros < 0 || zeros > 400 {
		return text, zeros > 0
	}
	return m[1] + strings.TrimLeft(significant, "0") + strings.Repeat("0", int(zeros)), true
}

// rounded reports whether f differs from text by more than a decimal fraction must: it is zero, or another integer.
func rounded(text string, f float64, bits int) bool {
	if f == 0 || strings.ContainsAny(text, ".eE") {
		return f == 0 && !isZeroNumber(text)
	}
	return text != strconv.FormatFloat(f, 'f', -1, bits) && text != strconv.FormatFloat(f, 'f', 0, bits)
}

// checkLargeIntegers applies a schema's keywords to the integers that the library, which uses float64, has rounded.
// Both arguments are as Decode gives them.
func checkLargeIntegers(schema, value any, path string) (problems []Problem) {
	s, ok := schema.(map[string]any)
	if !ok {
		return nil
	}
	switch v := value.(type) {
	case map[string]any:
		properties, _ := s["properties"].(map[string]any)
		for _, name := range slices.Sorted(maps.Keys(v)) {
			sub, named := properties[name]
			if !named {
				sub = s["additionalProperties"]
			}
			problems = append(problems, checkLargeIntegers(sub, v[name], pointer(path, name))...)
		}
	case []any:
		for i, item := range v {
			problems = append(problems, checkLargeIntegers(s["items"], item, pointer(path, strconv.Itoa(i)))...)
		}
	case json.Number:
		if n := bigInteger(v); n != nil && n.BitLen() > 53 {
			if message := brokenKeyword(s, n); message != "" {
				return []Problem{{Path: path, Message: message}}
			}
		}
	}
	return problems
}

func brokenKeyword(s map[string]any, n *big.Int) string {
	equal := func(option any) bool { return bigInteger(option) != nil && bigInteger(option).Cmp(n) == 0 }
	if options, ok := s["enum"].([]any); ok && !slices.ContainsFunc(options, equal) {
		return oneOf(options)
	}
	for _, keyword := range []string{"const", "minimum", "maximum", "multipleOf"} {
		bound := bigInteger(s[keyword])
		switch {
		case bound == nil:
		case keyword == "const" && n.Cmp(bound) != 0, keyword == "minimum" && n.Cmp(bound) < 0, keyword == "maximum" && n.Cmp(bound) > 0,
			keyword == "multipleOf" && bound.Sign() > 0 && new(big.Int).Mod(n, bound).Sign() != 0:
			return fmt.Sprintf(bounds[keyword], bound)
		}
	}
	return ""
}

// bigInteger returns nil unless v is a whole json.Number.
func bigInteger(v any) *big.Int {
	text, ok := v.(json.Number)
	if !ok {
		return nil
	}
	digits, _ := wholeNumber(string(text))
	n, _ := new(big.Int).SetString(digits, 10)
	return n
}
