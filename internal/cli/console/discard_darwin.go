package console

import "golang.org/x/sys/unix"

// discardTyped drops what a terminal has not yet handed over.
func discardTyped(fd int) { _ = unix.IoctlSetPointerInt(fd, unix.TIOCFLUSH, unix.TCIFLUSH) }
