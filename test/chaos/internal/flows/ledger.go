package flows

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/agent"
)

// A process that a host starts while the store is full inherits its limit on files, which is not meant for the ledger.
func init() {
	var limit syscall.Rlimit
	err := syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit)
	limit.Cur = limit.Max
	if err = errors.Join(err, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit)); err != nil {
		panic(err)
	}
}

// Ledger is the file, in the workspace, that Note appends to.
const Ledger = "ledger"

// Note appends a line to the ledger in one write, so the order of its lines is the order of events.
func Note(workspace, kind, subject, value string) {
	f, err := os.OpenFile(filepath.Join(workspace, Ledger), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err == nil {
		_, err = fmt.Fprintln(f, kind, subject, value)
		err = errors.Join(err, f.Close())
	}
	if err != nil {
		panic(err)
	}
}

func note(ctx context.Context, kind, subject, value string) {
	Note(graph.Task(ctx).Workspace, kind, subject, value)
}

// take begins a body: it notes the results that it was given, and the one that it will return.
func take(ctx context.Context, given ...Payload) (Payload, error) {
	for _, p := range given {
		if p.Key != "" {
			note(ctx, "used", p.Key, p.Nonce)
		}
	}
	p, task := given[0], graph.Task(ctx)
	p.Key, p.Nonce = cmp.Or(p.Plan.Caller, task.RunID)+"/"+task.Node+p.Path, rand.Text()[:8]
	note(ctx, "made", p.Key, p.Nonce)
	return p, work(ctx, p, func(ticks int) bool { return ticks >= p.Plan.Ticks })
}

// work is a span in which a body shows that it is alive. testdata/work.sh is an agent's.
func work(ctx context.Context, p Payload, enough func(ticks int) bool) error {
	span := fmt.Sprintf("body-%d-%s", os.Getpid(), rand.Text()[:4])
	for ticks := 0; ctx.Err() == nil; ticks++ {
		if enough(ticks) {
			note(ctx, "done", p.Key, span)
			return nil
		}
		note(ctx, "tick", p.Key, span)
		select {
		case <-time.After(100 * time.Millisecond):
		case <-ctx.Done():
		}
	}
	for range p.Plan.StopTicks {
		note(ctx, "tick", p.Key, span)
		time.Sleep(100 * time.Millisecond)
	}
	note(ctx, "cut", p.Key, span)
	return ctx.Err()
}

// hold works until the run, or its root, is released, if its plan says so.
func hold(ctx context.Context, p Payload) error {
	task := graph.Task(ctx)
	if p.Plan.Hold {
		note(ctx, "held", cmp.Or(p.Plan.Caller, task.RunID), p.Key)
	}
	root, _, _ := strings.Cut(p.Key, "/")
	return work(ctx, p, func(int) bool {
		_, err := os.Stat(filepath.Join(task.Workspace, root+".release"))
		return err == nil || !p.Plan.Hold
	})
}

// once records a nonce, with Data after it if large. during is the rest of its function.
func once(ctx context.Context, key string, large bool, during func(context.Context) error) error {
	value, err := graph.Once(ctx, "nonce", func(ctx context.Context) (string, error) {
		nonce := rand.Text()[:8]
		note(ctx, "made", key, nonce)
		if large {
			nonce += Data
		}
		return nonce, during(ctx)
	})
	if err == nil {
		note(ctx, "used", key, strings.TrimSuffix(value, Data))
	}
	return err
}

func nothing(context.Context) error { return nil }

// session runs an agent on a prompt that testdata/agent.toml replies to.
func session(ctx context.Context, key, verb string, text ...string) (agent.Result, error) {
	res, err := agent.Run(ctx, agent.Spec{Name: verb, CanAsk: true}, strings.Join(append([]string{verb, key}, text...), " "))
	if err == nil {
		note(ctx, "used", key+"/session", res.SessionID)
	}
	return res, err
}

func ask(ctx context.Context, key string) error {
	answer, err := graph.Ask[string](ctx, key)
	if err == nil {
		note(ctx, "used", key, answer)
	}
	return err
}
