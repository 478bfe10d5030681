package protocol

import (
	"errors"

	"go.temporal.io/api/serviceerror"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Refused reports whether Temporal has turned a call down for its key or certificate.
func Refused(err error) bool {
	_, denied := errors.AsType[*serviceerror.PermissionDenied](err)
	return denied || status.Code(err) == codes.Unauthenticated // for which Temporal has no type
}
