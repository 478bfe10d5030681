package proc

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

func table() ([]process, error) {
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return nil, err
	}
	boot := bootID()
	var all []process
	for _, e := range entries {
		if pid, err := strconv.Atoi(e.Name()); err == nil {
			if p, ok := stat(pid, boot); ok {
				all = append(all, p)
			}
		}
	}
	return all, nil
}

func lookup(pid int) (process, bool) { return stat(pid, bootID()) }

// bootID is never empty, so that it fills its column of a record.
func bootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return "b" + string(bytes.TrimSpace(id))
}

// stat reads proc_pid_stat(5). A zombie counts as gone.
func stat(pid int, boot string) (process, bool) {
	raw, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	if err != nil {
		return process{}, false
	}
	const state, parent, session, start = 0, 1, 3, 19 // counted from after the name, which may hold anything
	fields := strings.Fields(string(raw[bytes.LastIndexByte(raw, ')')+1:]))
	if len(fields) <= start || fields[state] == "Z" || fields[state] == "X" {
		return process{}, false
	}
	p := process{identity: identity{pid: pid, boot: boot}}
	p.parent, _ = strconv.Atoi(fields[parent])
	p.session, _ = strconv.Atoi(fields[session])
	p.start, _ = strconv.ParseInt(fields[start], 10, 64)
	return p, true
}

func inherited(pid int, variable string) bool {
	env, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/environ")
	return bytes.Contains(append([]byte{0}, env...), []byte("\x00"+variable+"\x00"))
}

// isHost tells a tree's host from a process that adopts orphans: it has the original of the record open.
func isHost(pid int, record *os.File) bool {
	own, _ := record.Stat() // nil is the same as no file
	open, _ := filepath.Glob("/proc/" + strconv.Itoa(pid) + "/fd/*")
	return slices.ContainsFunc(open, func(fd string) bool {
		if path, _ := os.Readlink(fd); filepath.Base(strings.TrimSuffix(path, " (deleted)")) != filepath.Base(record.Name()) {
			return false
		}
		info, err := os.Stat(fd)
		return err == nil && !os.SameFile(info, own)
	})
}
