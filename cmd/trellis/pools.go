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
	// Deleting is a flag, since `trellis pools rm 2` resizes a pool called rm.
	var remove, persist bool
	cmd := &cobra.Command{
		Use:   "pools [NAME [CAPACITY]]",
		Short: "List pools, show one's queue, set its capacity, or delete it",
		Long: "List pools, show one's queue, set its capacity, or delete it. Setting creates the pool if need be; at 0, none of its tasks start. " +
			"A pool can be deleted once no workflow and no open run is in it.",
		Example: `  trellis pools
  trellis pools local
  trellis pools local 4
  trellis pools local --rm --persist`,
		Args: takes("[NAME]", "[CAPACITY]"), ValidArgsFunction: a.complete(poolNames),
		RunE: a.online(func(ctx context.Context, c *apiclient.Client, args []string) error {
			switch {
			case remove && len(args) != 1, persist && !remove:
				return exit.Errorf(exit.Usage, "--rm takes one pool's name, and --persist needs --rm; usage: trellis pools NAME --rm [--persist]")
			case remove:
				if err := c.DeletePool(ctx, args[0], persist); err != nil {
					return err
				}
				return a.result(struct{}{}, "deleted the pool "+args[0]+"\n")
			case len(args) == 2:
				capacity, err := strconv.Atoi(args[1])
				if err != nil && args[0] == "rm" {
					return exit.Errorf(exit.Usage, "to delete a pool, use: trellis pools %s --rm", args[1])
				}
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
			queue := table{{"POSITION", "RUN", "SLOTS IN USE", "MORE SLOTS NEEDED", "BACK FROM A WAIT (GO FIRST)"}}
			for i, e := range pools[at].Queue {
				queue.add(i, e.RunID, e.Holds, e.Wants, e.Woken)
			}
			return a.result(pools[at], poolTable(pools[at])+"\n"+queue.String())
		}),
	}
	cmd.Flags().BoolVar(&remove, "rm", false, "delete the pool")
	cmd.Flags().BoolVar(&persist, "persist", false, "with --rm, also delete the pool from the server's trellis.toml")
	return a.withJSON(cmd)
}

func poolTable(pools ...view.Pool) string {
	t := table{{"POOL", "CAPACITY", "IN USE", "RUNS", "WORKFLOWS"}}
	for _, p := range pools {
		t.add(p.Name, p.Capacity, p.InUse, len(p.Queue), cmp.Or(strings.Join(p.Workflows, ", "), "-"))
	}
	return t.String()
}
