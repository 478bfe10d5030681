package flow

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"reflect"
	"slices"

	"github.com/trellis-flow/trellis/internal/wire"
)

// recordError puts the record of a call's error in place of others. If the attempt ends first, nothing needs it.
func (s *scope) recordError(y *wire.Yield, replaces span) {
	a := s.attempt
	if a.ref.Format < 2 { // the host has no such record
		return
	}
	a.mu.Lock()
	a.position = replaces.from + 1
	a.mu.Unlock()
	y.Kind, y.Scope, y.DropFrom, y.DropTo = wire.EffectError, s.path, replaces.from, replaces.to
	_, _ = a.yield(y)
}

// ErrNoAnswer is graph.ErrNoAnswer.
var ErrNoAnswer = Final(errors.New("nobody answered in time"))

// ErrNoSignal is graph.ErrNoSignal.
var ErrNoSignal = Final(errors.New("no signal came in time"))

// sentinels come back from a record as themselves. Errors often match them through an Is method, which a record cannot hold.
// A record names one by its text.
var sentinels = []error{
	ErrNoAnswer, ErrNoSignal, context.Canceled, context.DeadlineExceeded, os.ErrDeadlineExceeded, errors.ErrUnsupported, io.EOF, io.ErrUnexpectedEOF,
	fs.ErrNotExist, fs.ErrExist, fs.ErrPermission, fs.ErrClosed, fs.ErrInvalid,
}

// recordedError is an error, with those that it wraps, as a replay returns it. Its JSON names are stored.
type recordedError struct {
	Type string `json:"type"`
	// Text is in bytes, which JSON leaves as they are.
	Text []byte `json:"text"`
	// Matches holds the text of each sentinel that the error's Is method accepts.
	Matches []string         `json:"matches,omitempty"`
	Fields  json.RawMessage  `json:"fields,omitempty"`
	Wraps   []*recordedError `json:"wraps,omitempty"`

	causes []error
	log    func(text string)
}

func typeName(err error) string { return reflect.TypeOf(err).String() }

func encodeError(err error) wire.Value {
	raw, _ := json.Marshal(describeError(err, new(100))) //nolint:errchkjson // its one raw field was encoded here
	return wire.Inline(raw)
}

// describeError follows as many wrapped errors as are left, since they may be very many or form a loop.
func describeError(err error, left *int) *recordedError {
	if replayed, ok := err.(interface{ record() *recordedError }); ok {
		return replayed.record()
	}
	r := &recordedError{Type: typeName(err), Text: []byte(err.Error())}
	if fields, problem := json.Marshal(err); problem == nil && string(fields) != "{}" {
		r.Fields = fields
	}
	if e, ok := err.(interface{ Is(error) bool }); ok {
		for _, sentinel := range sentinels {
			if e.Is(sentinel) {
				r.Matches = append(r.Matches, sentinel.Error())
			}
		}
	}
	causes := []error{errors.Unwrap(err)}
	if e, ok := err.(interface{ Unwrap() []error }); ok {
		causes = e.Unwrap()
	}
	for _, cause := range causes {
		if *left--; cause != nil && *left > 0 {
			r.Wraps = append(r.Wraps, describeError(cause, left))
		}
	}
	return r
}

func (a *attempt) decodeError(values []wire.Value) error {
	r := &recordedError{}
	if len(values) == 0 || json.Unmarshal(values[0].JSON, r) != nil {
		return errors.New("the function of this Once failed before the body was started again, and its error cannot be read")
	}
	return r.restore(func(text string) { a.log(wire.FromEngine, text) })
}

func (r *recordedError) restore(log func(string)) error {
	if i := slices.IndexFunc(sentinels, r.equals); i >= 0 {
		return sentinels[i]
	}
	r.log = log
	for _, cause := range r.Wraps {
		r.causes = append(r.causes, cause.restore(log))
	}
	switch {
	case len(r.causes) > 1:
		return joinedError{r}
	case len(r.causes) == 1 && r.Type == typeName(ErrNoAnswer):
		return Final(r.causes[0])
	}
	return r
}

func (r *recordedError) equals(err error) bool {
	return typeName(err) == r.Type && err.Error() == string(r.Text)
}

func (r *recordedError) record() *recordedError { return r }

func (r *recordedError) Error() string { return string(r.Text) }

func (r *recordedError) Unwrap() error {
	if len(r.causes) == 0 {
		return nil
	}
	return r.causes[0]
}

// Is knows a variable such as sql.ErrNoRows by its type and text.
func (r *recordedError) Is(target error) bool {
	return r.equals(target) || slices.Contains(r.Matches, target.Error())
}

// As makes a value of the error's own type, from the fields that JSON carries and the error that it wrapped.
func (r *recordedError) As(target any) bool {
	into := reflect.ValueOf(target).Elem()
	if into.Type().String() != r.Type {
		return false
	}
	made := into
	if into.Kind() == reflect.Pointer {
		into.Set(reflect.New(into.Type().Elem()))
		made = into.Elem()
	}
	_ = json.Unmarshal(r.Fields, made.Addr().Interface()) // it fills what it can
	if made.Kind() == reflect.Struct && len(r.causes) == 1 {
		for _, field := range made.Fields() {
			if field.CanSet() && field.Type() == reflect.TypeFor[error]() {
				field.Set(reflect.ValueOf(r.causes[0]))
			}
		}
	}
	if fmt.Sprint(into.Interface()) != string(r.Text) {
		r.log(fmt.Sprintf("the %s that a Once returned before the body was started again has lost its unexported fields; "+
			"to decide by those, read them inside the Once and return them as its value", r.Type))
	}
	return true
}

// joinedError is a recordedError that wraps several.
type joinedError struct{ *recordedError }

func (j joinedError) Unwrap() []error { return j.causes }
