//go:build !linux

package chaos

// Only on Linux can one process limit the files of another.
const canLimitFiles = false

func (c *cluster) limitFiles() func() { panic("no round fills the store on this system") }
