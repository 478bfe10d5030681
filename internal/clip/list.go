package clip

import (
	"fmt"
	"strconv"
	"strings"
)

// List quotes the first ten names, and counts the others.
func List(names []string) string {
	var shown []string
	for _, name := range names[:min(len(names), 10)] {
		shown = append(shown, strconv.Quote(name))
	}
	if more := len(names) - len(shown); more > 0 {
		shown = append(shown, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(shown, ", ")
}
