package link

import (
	"strings"
	"sync"
	"syscall"
)

// originMarker starts the rest of a line of a program's output that is meant for the host.
// It travels with the output, and not over the link, so that the two stay in order.
const originMarker = "\x1etrellis:"

// Origin is the task whose output a program is printing. Task is empty while several
// tasks are running, and Run too if those are of several runs.
type Origin struct{ Run, Task string }

func (o Origin) announcement() string { return originMarker + o.Run + " " + o.Task }

// OriginTracker tells the host of each change of Origin. The zero value is ready for use.
type OriginTracker struct {
	mu sync.Mutex
	// running counts steps by run and task.
	running map[string]map[string]int
	sent    Origin
}

// Begin notes that a body is running, until end is called.
func (s *OriginTracker) Begin(run, task string) (end func()) {
	s.count(run, task, 1)
	return func() { s.count(run, task, -1) }
}

func (s *OriginTracker) count(run, task string, change int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running == nil {
		s.running = map[string]map[string]int{}
	}
	if s.running[run] == nil {
		s.running[run] = map[string]int{}
	}
	if s.running[run][task] += change; s.running[run][task] == 0 {
		delete(s.running[run], task)
	}
	if len(s.running[run]) == 0 {
		delete(s.running, run)
	}
	now := Origin{Run: onlyKey(s.running)}
	if now.Task = onlyKey(s.running[now.Run]); now != s.sent {
		s.sent = now
		for _, fd := range []int{syscall.Stdout, syscall.Stderr} {
			// Through package os, a write to a host that has died would end the program.
			_, _ = syscall.Write(fd, []byte(now.announcement()+"\n"))
		}
	}
}

func onlyKey[V any](m map[string]V) (key string) {
	if len(m) == 1 {
		for key = range m {
			break
		}
	}
	return key
}

// CutOrigin splits a line of output into what was printed and, if it names one, the Origin of the lines after it.
func CutOrigin(line string) (printed string, next Origin, found bool) {
	printed, ids, found := strings.Cut(line, originMarker)
	next.Run, next.Task, _ = strings.Cut(ids, " ")
	return printed, next, found
}
