package chaos

import (
	"flag"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/testkit/faketest"
	"github.com/trellis-flow/trellis/internal/testkit/temporaltest"
	"github.com/trellis-flow/trellis/test/chaos/internal/flows"
)

var (
	full   = flag.Bool("full", false, "play every round, with a schedule, a webhook and notifications throughout")
	chosen = flag.String("rounds", "", "the rounds to play, such as store-full+kill-host,crash")
	repeat = flag.Int("repeat", 1, "how often to play each round")
	seed   = flag.Uint64("seed", 1, "what chooses the runs, the order of the rounds, their targets and their moments")
)

// A round is faults that are injected in order, and repaired in reverse. One that
// starts runs or sends verbs comes before those that take away a host or Temporal.
var (
	shortRounds = []string{"steer+kill-host+kill-temporal", "freeze-host", "kill-program+kill-agent+reload", "race-answer+store-renamed"}
	fullRounds  = []string{
		"kill-host", "lose-host", "stop-host", "kill-program", "kill-agent", "kill-temporal", "reload",
		"takeover", "freeze-program", "freeze-agent", "freeze-temporal",
		"kill-host+kill-temporal", "freeze-host+kill-temporal", "freeze-host+freeze-temporal", "kill-program+kill-agent+reload",
		"store-full", "store-full+kill-host", "store-full+stop-host", "store-renamed", "store-replaced+kill-host",
		"blob-damaged", "blob-damaged+kill-host",
		"steer+kill-host", "steer+takeover", "steer+kill-agent", "steer+continue-as-new", "steer+store-full+kill-host",
		"replay+crash", "stop-host+crash",
		"continue-as-new", "continue-as-new+kill-host", "continue-as-new+takeover",
		"descend+kill-program+kill-agent+store-renamed+ascend", "descend+store-full+ascend+kill-host",
		"keep-signals+descend+ascend+kill-host+kill-temporal",
		"terminate+race-pause+race-answer+race-rm",
	}
)

// shapes are those of the runs that no fault is aimed at, which take turns. The short form has time for each once.
var shapes = []flows.Shape{
	flows.Family, flows.Loop, flows.Signals, flows.Tolerant, flows.Tree, flows.Race,
	flows.Abandoned, flows.Interview, flows.Late, flows.Rebuild, flows.Narrow, flows.Deadline,
}

func TestChaos(t *testing.T) {
	t.Parallel()
	rounds, others := shortRounds, 3
	if *full {
		rounds, others = fullRounds, 4
		if temporaltest.OnPostgres() {
			rounds = append(slices.Clone(rounds), "kill-database")
		}
	}
	if *chosen != "" {
		rounds = strings.Split(*chosen, ",")
	}
	for name := range strings.SplitSeq(strings.Join(rounds, "+"), "+") {
		require.Contains(t, slices.Sorted(maps.Keys(faults)), name, "no such fault")
	}
	rounds = slices.Repeat(rounds, *repeat)
	t.Logf("seed %d", *seed)
	random := rand.New(rand.NewPCG(*seed, 0))
	random.Shuffle(len(rounds), func(i, j int) { rounds[i], rounds[j] = rounds[j], rounds[i] })

	c, checkTriggers := newCluster(t), func() {}
	if *full {
		checkTriggers = c.deliverThroughout()
	}
	for _, round := range rounds {
		if strings.Contains(round, "store-full") && !canLimitFiles {
			t.Logf("%s needs Linux, and is left out", round)
			continue
		}
		began := time.Now()
		c.play(strings.Split(round, "+"), others, random)
		t.Logf("%s took %s", round, time.Since(began).Round(time.Second))
	}
	checkTriggers()
	c.check()
	c.checkSteered()
}

// play injects faults into a held run and some others, which may still be being submitted.
func (c *cluster) play(names []string, others int, random *rand.Rand) {
	workflow := func() string { return []string{"free", "capped", "capped"}[random.IntN(3)] }
	upTo := func(d time.Duration) time.Duration { return time.Duration(random.Int64N(int64(d))) }

	// A backlog would grow without bound on a slow machine.
	c.until("earlier runs thin out", func() bool { return len(c.openRuns()) <= 2*others })
	held := c.hold(workflow())
	c.follow(c.newJob(workflow(), flows.Plan{Shape: flows.Relay, Size: 3}), 0) // which is short, and so joins every round
	for range others {
		plan := flows.Plan{Shape: shapes[c.others%len(shapes)], Size: 2 + random.IntN(2), Ticks: 1 + random.IntN(3)}
		plan.Padding = strings.Repeat("x", []int{0, 0, 20_000}[random.IntN(3)])
		c.others++
		c.follow(c.newJob(workflow(), plan), upTo(time.Second))
	}
	time.Sleep(upTo(2 * time.Second))

	at := &target{heldRun: held, host: []*host{held.program.host, held.agent.host}[random.IntN(2)], random: rand.New(rand.NewPCG(random.Uint64(), 0))}
	outage := upTo(time.Second / 2)
	var repairs []func()
	for _, name := range names {
		c.note("fault", name, "begins")
		repairs = append(repairs, faults[name].inject(c, at))
		if faults[name].lasting {
			outage = heartbeat*3/2 + upTo(heartbeat/2)
		}
	}
	c.t.Logf("%s, aimed at %s on %s, for %s", strings.Join(names, "+"), at.run, at.host.name, outage.Round(time.Millisecond))
	time.Sleep(outage)
	for i, repair := range slices.Backward(repairs) {
		c.note("fault", names[i], "ends")
		repair()
	}
	c.restartHosts()
	c.untilReady()
	c.endHeld(held)
	c.waive(c.hosts[:]...)
}

// Work must stop while the fault lasts, since nobody can tell the old attempt once the new one has begun.
func TestATaskNeverHasTwoLiveAttempts(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	gone := func(w worker) bool { return !faketest.Running(w.process.Pid) }

	w := c.hold("capped")
	thaw, frozen := c.freezeTemporal(), time.Now()
	c.until("the hosts have stopped their work, with Temporal away past the heartbeat timeout", func() bool {
		cut := c.ledger().about("cut", w.program.task).has(w.program.span)
		return (cut || gone(w.program)) && gone(w.agent) && time.Since(frozen) > heartbeat
	})
	thaw()
	c.endHeld(w)

	w = c.hold("capped")
	thawEast, thawWest := c.freezeHost(c.hosts[0]), c.freezeHost(c.hosts[1])
	c.until("the work of frozen hosts has been ended", func() bool { return gone(w.program) && gone(w.agent) })
	thawEast()
	thawWest()
	c.endHeld(w)
	c.check()
}
