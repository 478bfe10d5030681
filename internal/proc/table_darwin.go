package proc

import (
	"bytes"
	"os"

	"golang.org/x/sys/unix"
)

// zombie is SZOMB of sys/proc.h.
const zombie = 5

func table() ([]process, error) {
	infos, err := unix.SysctlKinfoProcSlice("kern.proc.all")
	if err != nil {
		return nil, err
	}
	var all []process
	for i := range infos {
		if p, ok := describe(&infos[i]); ok {
			all = append(all, p)
		}
	}
	return all, nil
}

func lookup(pid int) (process, bool) {
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return process{}, false
	}
	return describe(info)
}

// describe needs no boot id, since start times are on the wall clock.
func describe(info *unix.KinfoProc) (process, bool) {
	pid := int(info.Proc.P_pid)
	session, err := unix.Getsid(pid)
	return process{
		identity: identity{pid: pid, boot: "-", start: info.Proc.P_starttime.Nano()},
		parent:   int(info.Eproc.Ppid),
		session:  session,
	}, err == nil && pid > 0 && info.Proc.P_stat != zombie
}

func inherited(pid int, variable string) bool {
	argsAndEnv, _ := unix.SysctlRaw("kern.procargs2", pid)
	return bytes.Contains(argsAndEnv, []byte("\x00"+variable+"\x00"))
}

// isHost tells a tree's host from launchd, which adopts every orphan.
func isHost(pid int, _ *os.File) bool { return pid > 1 }
