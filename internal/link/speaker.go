package link

import (
	"strings"
	"sync"
	"syscall"
)

// speakerMark starts the rest of a line of a program's output that is meant for the host.
// It travels with the output, and not over the link, so that the two stay in order.
const speakerMark = "\x1etrellis:"

// Speaker is whose lines a program is printing. Task is empty while several
// tasks are running, and Run too if those are of several runs.
type Speaker struct{ Run, Task string }

// Speakers tells the host of each change of Speaker. The zero value is ready for use.
type Speakers struct {
	mu sync.Mutex
	// running counts steps by run and task.
	running map[string]map[string]int
	told    Speaker
}

// Begin notes that a body is running, until end is called.
func (s *Speakers) Begin(run, task string) (end func()) {
	s.count(run, task, 1)
	return func() { s.count(run, task, -1) }
}

func (s *Speakers) count(run, task string, change int) {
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
	now := Speaker{Run: onlyKey(s.running)}
	if now.Task = onlyKey(s.running[now.Run]); now != s.told {
		s.told = now
		for _, fd := range []int{syscall.Stdout, syscall.Stderr} {
			// Through package os, a write to a host that has died would end the program.
			_, _ = syscall.Write(fd, []byte(speakerMark+now.Run+" "+now.Task+"\n"))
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

// CutSpeaker splits a line of output into what was printed and, if it names one, the Speaker of the lines after it.
func CutSpeaker(line string) (printed string, next Speaker, found bool) {
	printed, ids, found := strings.Cut(line, speakerMark)
	next.Run, next.Task, _ = strings.Cut(ids, " ")
	return printed, next, found
}
