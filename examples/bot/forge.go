package bot

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/plugin"
)

// branchPrefix and a run's id make its branch on the forge, by which a result of CI finds the run.
const branchPrefix = "bot/"

func branch(ctx context.Context) string { return branchPrefix + graph.Task(ctx).RunID }

// event is what the bot reads of GitHub's events issues and workflow_run.
type event struct {
	Action string
	Label  struct{ Name string }
	Issue  struct {
		Number      int
		Title, Body string
	}
	Repository struct {
		ID            int64
		URL           string
		DefaultBranch string `json:"default_branch"`
	}
	Run struct {
		Name, Conclusion string
		Branch           string             `json:"head_branch"`
		Commit           string             `json:"head_sha"`
		URL              string             `json:"html_url"`
		From             struct{ ID int64 } `json:"head_repository"`
	} `json:"workflow_run"`
}

func receive(ctx context.Context, d plugin.Delivery) error {
	var e event
	if err := json.Unmarshal(d.Body, &e); err != nil {
		return graph.NonRetryable(err)
	}
	run, ours := strings.CutPrefix(e.Run.Branch, branchPrefix)
	switch what := d.Header.Get("X-GitHub-Event") + " " + e.Action; {
	case what == "issues labeled" && e.Label.Name == label:
		_, err := plugin.Submit(ctx, plugin.Submission{
			Input: Issue{Number: e.Issue.Number, Title: e.Issue.Title, Body: e.Issue.Body, API: e.Repository.URL, Base: e.Repository.DefaultBranch},
			Title: fmt.Sprintf("#%d %s", e.Issue.Number, e.Issue.Title), Worktree: true, BudgetUSD: budgetUSD,
		})
		return err
	case what == "workflow_run completed" && ours && e.Run.Name == checks && e.Run.From.ID == e.Repository.ID: // and not a fork's
		err := plugin.Signal(ctx, run, "ci "+e.Run.Commit, Result{Conclusion: e.Run.Conclusion, URL: e.Run.URL})
		if errors.Is(err, plugin.ErrEnded) || errors.Is(err, plugin.ErrNoRun) { // CI runs for the pull request too
			return nil
		}
		return err
	}
	return nil
}

// openPullRequest first looks for one that an earlier attempt has opened.
func openPullRequest(ctx context.Context, issue Issue, body string) (string, error) {
	type pull struct {
		URL string `json:"html_url"`
	}
	var open []pull
	owner := path.Base(path.Dir(issue.API))
	if err := callForge(ctx, http.MethodGet, issue.API+"/pulls?head="+url.QueryEscape(owner+":"+branch(ctx)), nil, &open); err != nil {
		return "", err
	} else if len(open) > 0 {
		return open[0].URL, nil
	}
	request, err := json.Marshal(map[string]string{"title": issue.Title, "body": body, "head": branch(ctx), "base": issue.Base})
	if err != nil {
		return "", err
	}
	var made pull
	err = callForge(ctx, http.MethodPost, issue.API+"/pulls", request, &made)
	return made.URL, err
}

func callForge(ctx context.Context, method, target string, body []byte, into any) error {
	token, err := graph.Secret(ctx, "FORGE_TOKEN")
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, target, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+token)
	request.Header.Set("Accept", "application/vnd.github+json")
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.StatusCode/100 != 2 {
		text, _ := io.ReadAll(io.LimitReader(reply.Body, 500))
		return fmt.Errorf("%s %s: %s: %s", method, target, reply.Status, text)
	}
	return json.NewDecoder(reply.Body).Decode(into)
}
