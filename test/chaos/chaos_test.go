package chaos

import (
	"flag"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/trellis-flow/trellis/internal/testkit/faketest"
	"github.com/trellis-flow/trellis/test/chaos/internal/subject"
)

var (
	full = flag.Bool("full", false, "run every round three times over, with more than 200 runs and 50 faults")
	seed = flag.Uint64("seed", 1, "what chooses the runs, the order of the faults, their targets and their moments")
)

// round is faults that strike together, in order, and are repaired in reverse.
// Temporal comes last, since a host does not start without it.
type round []fault

var (
	shortRounds = []round{{killHost, killTemporal}, {freezeHost}, {killProgram, killAgent, reload}}
	fullRounds  = []round{
		{killHost}, {loseHost}, {stopHost}, {killProgram}, {killAgent}, {killTemporal}, {reload},
		{strandHost}, {freezeProgram}, {freezeAgent}, {freezeTemporal},
		{killHost, killTemporal}, {freezeHost, killTemporal}, {freezeHost, freezeTemporal}, {killProgram, killAgent, reload},
	}
)

func TestChaos(t *testing.T) {
	t.Parallel()
	rounds, crowd := slices.Clone(shortRounds), 3
	if *full {
		rounds, crowd = slices.Repeat(fullRounds, 3), 4
	}
	t.Logf("seed %d", *seed)
	dice := rand.New(rand.NewPCG(*seed, 0))
	dice.Shuffle(len(rounds), func(i, j int) { rounds[i], rounds[j] = rounds[j], rounds[i] })

	c := newCluster(t)
	for _, r := range rounds {
		c.play(r, crowd, dice)
	}
	t.Logf("%d faults", len(slices.Concat(rounds...)))
	c.check()
}

// play strikes a witness and a crowd of other runs, some of which are still being submitted.
func (c *cluster) play(r round, crowd int, dice *rand.Rand) {
	workflow := func() string { return []string{"free", "capped", "capped"}[dice.IntN(3)] }
	upTo := func(d time.Duration) time.Duration { return time.Duration(dice.Int64N(int64(d))) }

	// A backlog would grow without bound on a slow machine.
	c.until("earlier runs thin out", func() bool { return len(c.openRuns()) <= 2*crowd })
	w := c.summon(workflow())
	shapes := []subject.Shape{subject.Loop, subject.Tree, subject.Interview}
	for range crowd {
		plan := subject.Plan{Shape: shapes[c.runs%len(shapes)], Size: 2 + dice.IntN(2), Ticks: 1 + dice.IntN(3)}
		plan.Ballast = strings.Repeat("x", []int{0, 0, 20_000}[dice.IntN(3)])
		c.launch(workflow(), plan, upTo(time.Second))
	}
	time.Sleep(upTo(2 * time.Second))

	target, outage := []*host{w.program.host, w.agent.host}[dice.IntN(2)], upTo(time.Second/2)
	var names []string
	var repairs []func()
	for _, f := range r {
		c.note("fault", f.name, "strikes")
		names, repairs = append(names, f.name), append(repairs, f.strike(c, w, target))
		if f.lasting {
			outage = heartbeat*3/2 + upTo(heartbeat/2)
		}
	}
	c.t.Logf("%s, aimed at %s on %s, for %s", strings.Join(names, " and "), w.run, target.name, outage.Round(time.Millisecond))
	time.Sleep(outage)
	for i, repair := range slices.Backward(repairs) {
		c.note("fault", names[i], "ends")
		repair()
	}
	c.release(w)
}

// Work must stop while the fault lasts, since nobody can tell the old attempt once the new one has begun.
func TestATaskNeverHasTwoLiveAttempts(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	gone := func(w worker) bool { return !faketest.Running(w.process.Pid) }

	w := c.summon("capped")
	thaw, struck := freezeTemporal.strike(c, w, nil), time.Now()
	c.until("the hosts have stopped their work, with Temporal away past the heartbeat timeout", func() bool {
		cut := c.ledger().about("cut", w.program.task).has(w.program.stretch)
		return (cut || gone(w.program)) && gone(w.agent) && time.Since(struck) > heartbeat
	})
	thaw()
	c.release(w)

	w = c.summon("capped")
	thawEast, thawWest := freezeHost.strike(c, w, c.hosts[0]), freezeHost.strike(c, w, c.hosts[1])
	c.until("the work of frozen hosts has been ended", func() bool { return gone(w.program) && gone(w.agent) })
	thawEast()
	thawWest()
	c.release(w)
	c.check()
}
