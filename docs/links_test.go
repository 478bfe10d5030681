package docs

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/yuin/goldmark/ast"
)

func TestLinksLeadSomewhere(t *testing.T) {
	t.Parallel()
	for _, broken := range brokenLinks(readPages(t)) {
		t.Error(broken)
	}
}

func TestBrokenLinksAreFound(t *testing.T) {
	t.Parallel()
	p := parsePage(filepath.Join(checkout(t), "docs", "x.md"), []byte(
		"# The `Once` call, again\n# A\n# A\n[a](#the-once-call-again) [b](#a-1) [c](../go.mod) [d](#a-2) ![e](gone.png)"))
	assert.Equal(t, []string{p.path + ": #a-2: no such heading", p.path + ": gone.png: no such file"}, brokenLinks([]page{p}))
}

func brokenLinks(pages []page) (broken []string) {
	anchors := map[string][]string{}
	for _, p := range pages {
		anchors[p.path] = p.anchors()
	}
	for _, p := range pages {
		for _, link := range p.links() {
			if fault := follow(p, link, anchors); fault != "" {
				broken = append(broken, fmt.Sprintf("%s: %s: %s", p.path, link, fault))
			}
		}
	}
	return broken
}

// follow says what is wrong with a link. It follows none that leaves the repository.
func follow(from page, link string, anchors map[string][]string) (fault string) {
	u, err := url.Parse(link)
	if err != nil {
		return err.Error()
	}
	if u.IsAbs() {
		return ""
	}
	path := from.path
	if u.Path != "" {
		path = filepath.Join(filepath.Dir(path), u.Path)
		if _, err := os.Stat(path); err != nil {
			return "no such file"
		}
	}
	if known, isPage := anchors[path]; isPage && u.Fragment != "" && !slices.Contains(known, u.Fragment) {
		return "no such heading"
	}
	return ""
}

func (p page) links() (links []string) {
	for _, n := range p.nodes {
		switch n := n.(type) {
		case *ast.Link:
			links = append(links, string(n.Destination))
		case *ast.Image:
			links = append(links, string(n.Destination))
		}
	}
	return links
}

var notInAnchor = regexp.MustCompile(`\]\([^)]*\)|[^\pL\pN _-]`)

// anchors spells the page's headings as GitHub does.
func (p page) anchors() (anchors []string) {
	seen := map[string]int{}
	for _, n := range p.nodes {
		if n.Kind() != ast.KindHeading {
			continue
		}
		title := strings.ToLower(string(n.Lines().Value(p.source)))
		anchor := strings.ReplaceAll(notInAnchor.ReplaceAllString(title, ""), " ", "-")
		if seen[anchor]++; seen[anchor] > 1 {
			anchor += fmt.Sprint("-", seen[anchor]-1)
		}
		anchors = append(anchors, anchor)
	}
	return anchors
}
