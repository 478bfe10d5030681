package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shirou/gopsutil/v4/cpu"
	"github.com/shirou/gopsutil/v4/process"

	"github.com/trellis-flow/trellis/internal/testkit/hosttest"
	"github.com/trellis-flow/trellis/internal/testkit/temporaltest"
)

// BenchmarkPostgres measures hosts on Temporal and PostgreSQL as Compose sets them up. All share this machine.
func BenchmarkPostgres(b *testing.B) {
	f := &fleet{stack: temporaltest.StartStack(b), blobs: b.TempDir()}
	f.addHost(b)
	b.Run("runs_of_1_on_one_host", func(b *testing.B) { f.throughput(b, 1) })
	b.Run("runs_of_5_on_one_host", func(b *testing.B) { f.throughput(b, 5) })
	f.addHost(b)
	b.Run("runs_of_5_on_two_hosts", func(b *testing.B) { f.throughput(b, 5) })
	b.Run("500_at_work_on_two_hosts", func(b *testing.B) { f.atWork(b, 500) })
}

const window = 15 * time.Second

type fleet struct {
	stack *temporaltest.Stack
	blobs string
	hosts []*hosttest.Process
}

func (f *fleet) addHost(b *testing.B) {
	dir, flows := b.TempDir(), filepath.Join(hosttest.Root(), "test", "bench", "testdata", "flows")
	check(b, os.WriteFile(filepath.Join(dir, "trellis.toml"), []byte(`log_level = "warn"`), 0o600))
	f.hosts = append(f.hosts, hosttest.Spawn(b, dir,
		"--temporal", f.stack.Address(), "--namespace", f.stack.Namespace(), "--blobs", f.blobs, flows+":Chain", flows+":Hold"))
}

// throughput has 50 clients each submit a run and wait for it, over and over. It counts once they are warm.
func (f *fleet) throughput(b *testing.B, tasks int) {
	const clients = 50
	var ended atomic.Int64
	var stop atomic.Bool
	done := make(chan struct{})
	go func() {
		defer close(done)
		each(clients, clients, func(i int) {
			for h := f.hosts[i%len(f.hosts)]; !stop.Load(); ended.Add(1) {
				if got := output(b, h, h.For(b).Submit("chain", tasks)); got != fmt.Sprintf(`"t%d"`, tasks) {
					b.Errorf("a run gave %s", got)
				}
			}
		})
	}()
	f.hosts[0].For(b).Until("the clients are warm", func() bool { return ended.Load() >= clients })
	before := ended.Load()
	cores, seconds := f.cores(b, window)
	rate := float64(ended.Load()-before) / seconds
	stop.Store(true)
	<-done

	report(b, cores)
	b.ReportMetric(rate, "runs/s")
	b.ReportMetric(1000*(cores["temporal"]+cores["database"]+cores["hosts"])/rate, "cpu-ms/run")
}

// atWork measures what runs cost while their bodies work, and so send heartbeats.
func (f *fleet) atWork(b *testing.B, n int) {
	dir := b.TempDir()
	each(n, 16, func(i int) { f.hosts[i%len(f.hosts)].For(b).Submit("hold", dir) })
	f.hosts[0].For(b).Until("every body is at work", func() bool {
		began, err := os.ReadDir(dir)
		check(b, err)
		return len(began) == n
	})
	f.cores(b, window/4) // while Temporal catches up on its lists
	cores, _ := f.cores(b, window)
	report(b, cores)
	var megabytes float64
	for _, h := range f.hosts {
		resident, _ := usage(b, h)
		megabytes += resident
	}
	b.ReportMetric(megabytes, "MB-hosts")
	memory, err := (&process.Process{Pid: int32(f.stack.PID())}).MemoryInfo()
	check(b, err)
	b.ReportMetric(float64(memory.RSS)/1e6, "MB-temporal")
}

func report(b *testing.B, cores map[string]float64) {
	b.ReportMetric(0, "ns/op")
	for part, used := range cores {
		b.ReportMetric(used, "cores-"+part)
	}
}

// cores returns how many each part uses over a time. Those that are neither theirs nor idle went to other work on the machine.
func (f *fleet) cores(tb testing.TB, over time.Duration) (used map[string]float64, seconds float64) {
	before, began := f.cpuSeconds(tb), time.Now()
	time.Sleep(over)
	used, seconds = f.cpuSeconds(tb), time.Since(began).Seconds()
	for part := range used {
		used[part] = (used[part] - before[part]) / seconds
	}
	return used, seconds
}

func (f *fleet) cpuSeconds(tb testing.TB) map[string]float64 {
	spent := func(p *process.Process) float64 {
		times, err := p.Times()
		if err != nil { // one of the database's has ended
			return 0
		}
		return times.User + times.System
	}
	database := &process.Process{Pid: int32(f.stack.DatabasePID())}
	backends, err := database.Children()
	check(tb, err)
	machine, err := cpu.Times(false)
	check(tb, err)
	seconds := map[string]float64{
		"temporal": spent(&process.Process{Pid: int32(f.stack.PID())}),
		"clients":  spent(&process.Process{Pid: int32(os.Getpid())}),
		"idle":     machine[0].Idle + machine[0].Iowait,
	}
	for _, p := range append(backends, database) {
		seconds["database"] += spent(p)
	}
	for _, h := range f.hosts {
		_, host := usage(tb, h)
		seconds["hosts"] += host
	}
	return seconds
}
