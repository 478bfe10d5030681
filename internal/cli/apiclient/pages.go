package apiclient

import (
	"context"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/view"
)

// pageSize is how many rows of a list are asked for at once.
const pageSize = 100

// collect reads a paged list until it has limit rows, or all of them if limit is 0. The token is that of the next page.
func collect[T any](limit uint, read func(view.Page) ([]T, string, error)) (rows []T, token string, err error) {
	rows = []T{}
	for {
		page := view.Page{Limit: pageSize, Token: token}
		if limit > 0 {
			page.Limit = int(min(pageSize, limit-uint(len(rows))))
		}
		var more []T
		if more, token, err = read(page); err != nil {
			return nil, "", err
		}
		if rows = append(rows, more...); token == "" || (limit > 0 && uint(len(rows)) >= limit) {
			return rows, token, nil
		}
	}
}

// AllRuns returns up to limit of the runs that q selects, or all of them if limit is 0.
func (c *Client) AllRuns(ctx context.Context, q view.RunQuery, limit uint) (view.RunList, error) {
	runs, next, err := collect(limit, func(page view.Page) ([]view.Run, string, error) {
		q.Page = page
		list, err := c.Runs(ctx, q)
		return list.Runs, list.NextPageToken, err
	})
	return view.RunList{Runs: runs, NextPageToken: next}, err
}

// Descendants returns the runs below one, as the server's lists have them.
func (c *Client) Descendants(ctx context.Context, run string) ([]view.Run, error) {
	list, err := c.AllRuns(ctx, view.RunQuery{Parent: run}, 0)
	if err != nil {
		return nil, err
	}
	all := list.Runs
	for _, child := range list.Runs {
		if child.Children > 0 {
			below, err := c.Descendants(ctx, child.ID)
			if err != nil {
				return nil, err
			}
			all = append(all, below...)
		}
	}
	return all, nil
}

// AllTasks returns up to limit of a run's tasks that have a status. Zero values select all.
func (c *Client) AllTasks(ctx context.Context, run string, status machine.TaskStatus, limit uint) ([]view.Task, error) {
	tasks, _, err := collect(limit, func(page view.Page) ([]view.Task, string, error) {
		list, err := c.Tasks(ctx, run, view.TaskQuery{Page: page, Status: status})
		return list.Tasks, list.NextPageToken, err
	})
	return tasks, err
}

// AllRequests returns the open requests of a run, or of all runs if run is empty.
func (c *Client) AllRequests(ctx context.Context, run string) ([]view.Request, error) {
	return c.allRequests(ctx, view.RequestQuery{Run: run})
}

// ClosedRequests returns every closed request of a run and its descendants.
func (c *Client) ClosedRequests(ctx context.Context, run string) ([]view.Request, error) {
	return c.allRequests(ctx, view.RequestQuery{Run: run, Closed: true})
}

func (c *Client) allRequests(ctx context.Context, q view.RequestQuery) ([]view.Request, error) {
	requests, _, err := collect(0, func(page view.Page) ([]view.Request, string, error) {
		q.Page = page
		list, err := c.Requests(ctx, q)
		return list.Requests, list.NextPageToken, err
	})
	return requests, err
}
