package console

import (
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// discardTyped drops what a terminal has not yet handed over.
func discardTyped(in io.Reader) {
	if f, ok := in.(*os.File); ok {
		_ = unix.IoctlSetInt(int(f.Fd()), unix.TCFLSH, unix.TCIFLUSH)
	}
}
