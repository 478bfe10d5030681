package trellis_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/rs/zerolog"

	"github.com/trellis-flow/trellis"
	"github.com/trellis-flow/trellis/graph"
)

func greet(_ context.Context, name string) (string, error) { return "Hello, " + name, nil }

func shout(_ context.Context, name string) (string, error) {
	return "HELLO, " + strings.ToUpper(name), nil
}

// A whole program. It serves until it is interrupted.
func ExampleRun() {
	if trellis.Run(graph.New("hello", graph.Node(greet, graph.Start()))) != nil {
		os.Exit(1)
	}
}

// A host with a Temporal of its own runs a workflow, takes new code for it and runs that.
func Example() {
	data, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(data)
	s, err := trellis.New(trellis.Config{Data: data, Listen: "127.0.0.1:0", Log: new(zerolog.Nop())})
	if err != nil {
		log.Fatal(err)
	}
	defer s.Close()
	if err := s.Register(graph.New("hello", graph.Node(greet, graph.Start())), trellis.InPool("local", 1)); err != nil {
		log.Fatal(err)
	}
	ctx := context.Background()
	go s.Serve(ctx) //nolint:errcheck // the calls below wait for the server, and return its error

	run, err := s.Submit(ctx, "hello", "world")
	if err != nil {
		log.Fatal(err)
	}
	var greeting string
	if err := run.Wait(ctx, &greeting); err != nil {
		log.Fatal(err)
	}
	fmt.Println(greeting)

	if err := s.Replace(ctx, graph.New("hello", graph.Node(shout, graph.Start()))); err != nil {
		log.Fatal(err)
	}
	if run, err = s.Submit(ctx, "hello", "world"); err != nil {
		log.Fatal(err)
	}
	var last trellis.Event
	for last, err = range run.Events(ctx) {
		if err != nil {
			log.Fatal(err)
		}
	}
	if err := run.Wait(ctx, &greeting); err != nil {
		log.Fatal(err)
	}
	fmt.Println(last.Status, greeting)
	// Output:
	// Hello, world
	// completed HELLO, WORLD
}
