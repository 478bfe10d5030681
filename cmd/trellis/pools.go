package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/cli/exit"
	"github.com/trellis-flow/trellis/internal/view"
)

func (a *app) newPoolsCommand() *cobra.Command {
	return a.withJSON(&cobra.Command{
		Use:   "pools [NAME [CAPACITY]]",
		Short: "List pools, show one's queue, or set its capacity",
		Long:  "List pools, show one's queue, or set its capacity. Setting creates the pool if need be; at 0, none of its tasks start.",
		Example: `  trellis pools
  trellis pools local
  trellis pools local 4`,
		Args: takes("[NAME]", "[CAPACITY]"), ValidArgsFunction: a.complete(poolNames),
		RunE: a.online(func(ctx context.Context, c *apiclient.Client, args []string) error {
			if len(args) == 2 {
				capacity, err := strconv.Atoi(args[1])
				if err != nil || capacity < 0 {
					return exit.Errorf(exit.Usage, "the capacity must be a whole number, 0 or more, not %q; usage: trellis pools NAME CAPACITY", args[1])
				}
				p, err := c.SetPool(ctx, args[0], capacity)
				if err != nil {
					return err
				}
				return a.result(p, poolTable(p))
			}
			pools, err := c.Pools(ctx)
			if err != nil {
				return err
			}
			if len(args) == 0 {
				return a.result(view.PoolList{Pools: pools}, poolTable(pools...))
			}
			at := slices.IndexFunc(pools, func(p view.Pool) bool { return p.Name == args[0] })
			if at < 0 {
				return fmt.Errorf("no pool is called %q; `trellis pools` lists them, and `trellis pools NAME CAPACITY` makes one", args[0])
			}
			queue := table{{"POSITION", "RUN", "SLOTS IN USE", "MORE SLOTS NEEDED"}}
			for i, e := range pools[at].Queue {
				queue.add(i, e.RunID, e.Holds, e.Wants)
			}
			return a.result(pools[at], poolTable(pools[at])+"\n"+queue.String())
		}),
	})
}

func poolTable(pools ...view.Pool) string {
	t := table{{"POOL", "CAPACITY", "IN USE", "RUNS", "WORKFLOWS"}}
	for _, p := range pools {
		t.add(p.Name, p.Capacity, p.InUse, len(p.Queue), cmp.Or(strings.Join(p.Workflows, ", "), "-"))
	}
	return t.String()
}
