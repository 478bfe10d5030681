package subprocess

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/trellis-flow/trellis/internal/link"
	"github.com/trellis-flow/trellis/internal/proc"
	"github.com/trellis-flow/trellis/internal/wire"
)

const (
	// exitTimeout is how long a process gets to exit by itself. It outlasts the runtime's wait for cancelled bodies.
	exitTimeout = 3 * time.Second
	// grace is how long it then gets between SIGTERM and SIGKILL.
	grace = time.Second
)

// process is one run of a flow program.
type process struct {
	conn *link.Conn
	tree *proc.Tree
	log  atomic.Pointer[zerolog.Logger]
	// alive ends when the process can take no more calls.
	alive context.Context
	end   context.CancelFunc
	// gone is closed once no descendant is left and all that they printed has been read.
	gone chan struct{}
	// serving is true between the welcome and the request to stop, when an exit is unexpected.
	serving atomic.Bool
	stderr  stderrTail
}

// start runs a process and greets it.
func start(ctx context.Context, o Options) (*process, link.Welcome, error) {
	p, err := spawn(o)
	if err != nil {
		return nil, link.Welcome{}, fmt.Errorf("starting the flow program: %w", err)
	}
	starting, cancel := context.WithTimeout(ctx, o.StartTimeout)
	defer cancel()
	defer context.AfterFunc(starting, p.end)()

	welcome, err := link.Hello.Call(starting, p.conn, link.Greeting{Version: link.Version, Attr: o.Attr})
	switch {
	case ctx.Err() != nil:
		err = ctx.Err()
	case starting.Err() != nil:
		p.stop()
		err = fmt.Errorf("the flow program did not start within %s; look for an init function or a variable's initialiser that blocks%s", o.StartTimeout, p.stderr.quote())
	case errors.Is(err, link.ErrClosed):
		err = p.exitError()
	case err != nil:
	case welcome.Version != link.Version:
		err = fmt.Errorf("the flow program speaks protocol %d and this host speaks %d; %s", welcome.Version, link.Version, link.Rebuild)
	case welcome.Refusal != nil:
		err = welcome.Refusal
	case welcome.Description == nil:
		err = errors.New("the flow program did not describe a workflow; " + link.Rebuild)
	}
	if err != nil {
		p.stop()
		return nil, welcome, err
	}
	p.log.Store(new(p.log.Load().With().Str("workflow", welcome.Description.Graph.Name).Logger()))
	p.serving.Store(true)
	return p, welcome, nil
}

// pipes holds the two ends of each pipe to a process.
type pipes struct {
	ours, theirs []*os.File
	err          error
}

// open returns a new pipe's ends. The process writes to it if outbound, and otherwise reads.
func (p *pipes) open(outbound bool) (ours, theirs *os.File) {
	theirs, ours, err := os.Pipe()
	if outbound {
		ours, theirs = theirs, ours
	}
	p.ours, p.theirs, p.err = append(p.ours, ours), append(p.theirs, theirs), errors.Join(p.err, err)
	return ours, theirs
}

func closeAll(files ...*os.File) {
	for _, f := range files {
		_ = f.Close() // a pipe has nothing to flush
	}
}

func spawn(o Options) (*process, error) {
	var files pipes
	defer func() { closeAll(files.theirs...) }()
	cmd := exec.Command(o.Path)
	cmd.Env = append(slices.Clone(o.Env), link.HostEnv+"="+strconv.Itoa(os.Getpid()))
	cmd.ExtraFiles = make([]*os.File, 2)
	inherited := func(fd int) **os.File { return &cmd.ExtraFiles[fd-link.FromHostFD] }
	var stdout, stderr, requests, replies *os.File
	stdout, cmd.Stdout = files.open(true)
	stderr, cmd.Stderr = files.open(true)
	requests, *inherited(link.FromHostFD) = files.open(false)
	replies, *inherited(link.ToHostFD) = files.open(true)

	p := &process{conn: link.NewConn(), gone: make(chan struct{})}
	if files.err == nil {
		p.tree, files.err = proc.Start(cmd, o.Records)
	}
	if files.err != nil {
		closeAll(files.ours...)
		return nil, files.err
	}
	p.alive, p.end = context.WithCancel(context.Background())
	p.log.Store(new(o.Log.With().Int("pid", cmd.Process.Pid).Logger()))

	var readers sync.WaitGroup
	readers.Go(func() { p.relay(o.Secrets.Reader(stdout), "stdout", func(string) {}) })
	readers.Go(func() { p.relay(o.Secrets.Reader(stderr), "stderr", p.stderr.add) })
	readers.Go(func() {
		p.conn.Run(notifyingReader{replies, p.end}, requests, handlers(o))
		p.end()
	})
	go func() {
		defer close(p.gone)
		p.supervise(requests)
		for _, f := range files.ours {
			_ = f.SetReadDeadline(time.Now().Add(grace)) // in case a process that got away holds the other end
		}
		readers.Wait()
		closeAll(files.ours...)
	}()
	return p, nil
}

// notifyingReader calls end as soon as its file has, so that a caller who learns of a
// process's death finds it dead, and starts another.
type notifyingReader struct {
	file *os.File
	end  func()
}

func (e notifyingReader) Read(b []byte) (int, error) {
	n, err := e.file.Read(b)
	if err != nil {
		e.end()
	}
	return n, err
}

// supervise waits until the process has died or is to stop, and then ends all that is left of its tree.
func (p *process) supervise(requests *os.File) {
	select {
	case <-p.tree.Done():
		p.end()
	case <-p.alive.Done():
		p.tree.Scan()
		closeAll(requests) // the program takes this as the signal to cancel its bodies and exit
		select {
		case <-p.tree.Done():
		case <-time.After(exitTimeout):
		}
	}
	if err := p.tree.Stop(grace); err != nil {
		p.log.Load().Error().Err(err).Msg("cannot end the flow program's processes")
	}
	if p.serving.Load() {
		p.log.Load().Warn().Str("status", p.status()).Msg("the flow program died; it starts again when it is needed")
	}
}

func (p *process) stop() {
	p.serving.Store(false)
	p.end()
	<-p.gone
}

// exitError waits for the end of a process whose link has broken, and explains it.
func (p *process) exitError() error {
	p.end()
	<-p.gone
	return fmt.Errorf("%w (%s)%s", errDied, p.status(), p.stderr.quote())
}

func (p *process) status() string {
	if err := p.tree.Err(); err != nil {
		return err.Error()
	}
	return "exit status 0"
}

func handlers(o Options) link.Handlers {
	h, s := link.Handlers{}, o.Services
	link.Query.Handle(h, func(ctx context.Context, q wire.PluginQuery) (wire.PluginAnswer, error) {
		host := o.host.Load()
		if host == nil {
			return wire.PluginAnswer{}, errors.New("the plugin has not been called")
		}
		return (*host)(ctx, q)
	})
	if s == nil {
		return h
	}
	link.Log.Handle(h, func(ctx context.Context, l link.LogLine) (struct{}, error) {
		return struct{}{}, s.Log(ctx, l.Run, l.Entry)
	})
	link.Load.Handle(h, func(ctx context.Context, r link.Reference) (json.RawMessage, error) {
		return s.Load(ctx, r.Run, r.Value)
	})
	link.Secret.Handle(h, func(ctx context.Context, name string) ([]byte, error) {
		value, err := s.Secret(ctx, name)
		return []byte(value), err
	})
	return h
}

// errDied is wrapped by the error of a call that the process did not survive.
var errDied = errors.New("the flow program ended")
