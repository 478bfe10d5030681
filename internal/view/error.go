// Package view holds what the REST API sends and receives. The server, its Go
// client and the OpenAPI document are all made from these types, so a JSON name here never changes.
// None of them holds a struct that is stored, so that a new stored field does not become a part of the API.
package view

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
)

// Code classifies an Error for programs.
type Code string

// The codes of an Error.
const (
	CodeBadRequest    Code = "bad_request"
	CodeUnauthorized  Code = "unauthorized"
	CodeForbidden     Code = "forbidden"
	CodeNotFound      Code = "not_found"
	CodeBadMethod     Code = "method_not_allowed"
	CodeConflict      Code = "conflict"
	CodeTooLarge      Code = "too_large"
	CodeThrottled     Code = "throttled"
	CodeInvalid       Code = "invalid"
	CodeInvalidInput  Code = "invalid_input"
	CodeInvalidAnswer Code = "invalid_answer"
	CodeLoadFailed    Code = "workflow_load_failed"
	CodePluginFailed  Code = "plugin_failed"
	CodeChannelFailed Code = "channel_failed"
	CodeInternal      Code = "internal"
	CodeUnavailable   Code = "unavailable"
)

var statuses = map[Code]int{
	CodeBadRequest: http.StatusBadRequest, CodeUnauthorized: http.StatusUnauthorized, CodeForbidden: http.StatusForbidden,
	CodeNotFound: http.StatusNotFound, CodeBadMethod: http.StatusMethodNotAllowed, CodeConflict: http.StatusConflict,
	CodeTooLarge: http.StatusRequestEntityTooLarge, CodeInvalid: http.StatusUnprocessableEntity, CodeInvalidInput: http.StatusUnprocessableEntity,
	CodeInvalidAnswer: http.StatusUnprocessableEntity, CodeLoadFailed: http.StatusUnprocessableEntity,
	CodePluginFailed: http.StatusInternalServerError, CodeInternal: http.StatusInternalServerError, CodeUnavailable: http.StatusServiceUnavailable,
	CodeChannelFailed: http.StatusBadGateway, CodeThrottled: http.StatusTooManyRequests,
}

// Codes returns every Code, in order.
func Codes() []Code { return slices.Sorted(maps.Keys(statuses)) }

// Status returns the HTTP status that goes with c.
func (c Code) Status() int { return cmp.Or(statuses[c], http.StatusInternalServerError) }

// Error is the body of every reply that is not a success.
type Error struct {
	// Status is the reply's HTTP status.
	Status  int    `json:"-"`
	Message string `json:"error"`
	Code    Code   `json:"code"`
	// Stage and Detail go with CodeLoadFailed: how far the load got, and the whole cause.
	Stage  string `json:"stage,omitempty"`
	Detail string `json:"detail,omitempty"`
	// Problems says where an input or an answer does not fit.
	Problems []Problem `json:"problems,omitempty"`
	// Closed says what became of a request that is no longer open.
	Closed
	// RetryAfter goes with CodeThrottled: the seconds in the header of that name.
	RetryAfter int `json:"-"`
}

// WriteHeaders sets those that go with the error's status.
func (e *Error) WriteHeaders(h http.Header) {
	if e.Code == CodeUnauthorized {
		h.Set("WWW-Authenticate", "Bearer")
	} else if e.RetryAfter > 0 {
		h.Set("Retry-After", strconv.Itoa(e.RetryAfter))
	}
}

// Problem is one place at which a value does not fit its schema.
type Problem struct {
	// Path is a JSON Pointer into the value.
	Path    string `json:"path"`
	Message string `json:"message"`
}

// Error returns the message, followed by Detail if there is one.
func (e *Error) Error() string {
	if e.Detail == "" {
		return e.Message
	}
	return e.Message + ":\n" + e.Detail
}

// Errorf returns an Error with the status that goes with code.
func Errorf(code Code, format string, args ...any) *Error {
	return &Error{Status: code.Status(), Code: code, Message: fmt.Sprintf(format, args...)}
}

// LoadFailed returns the Error for a target that did not load.
func LoadFailed(target, stage, detail string) *Error {
	e := Errorf(CodeLoadFailed, "%s failed to load at stage %s", cmp.Or(target, "the workflow"), stage)
	e.Stage, e.Detail = stage, detail
	return e
}

// CodeOf returns the code of the Error that err wraps, or "".
func CodeOf(err error) Code {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	return ""
}
