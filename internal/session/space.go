package session

import (
	"context"
	"strings"
	"syscall"

	"github.com/trellis-flow/trellis/internal/blob"
)

// diskFull goes by the error's text, which is all that git or an agent gives.
func diskFull(err error) bool {
	text := strings.ToLower(err.Error())
	return strings.Contains(text, syscall.ENOSPC.Error()) || strings.Contains(text, syscall.EDQUOT.Error())
}

// spaceError is waited out like a fault of the blob store.
type spaceError struct{ error }

func (spaceError) Is(target error) bool { return target == blob.ErrFault }

// awaitSpace repeats try for as long as it meets a full disk, or until ctx ends.
func awaitSpace(ctx context.Context, try func() error) error {
	return blob.Wait(ctx, func() error {
		err := try()
		if err != nil && diskFull(err) {
			return spaceError{err}
		}
		return err
	})
}
