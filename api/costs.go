package api

import (
	"strings"

	"github.com/trellis-flow/trellis/internal/view"
)

func (s *server) getCosts(c call, page view.Page) (view.Costs, error) {
	ctx, cancel := s.untilStopping(c.ctx())
	defer cancel()
	return s.Runs.Costs(ctx, view.CostQuery{
		By:    strings.FieldsFunc(strings.Join(c.QueryParams()["by"], ","), func(r rune) bool { return r == ',' }),
		Since: c.QueryParam("since"), Until: c.QueryParam("until"), Timezone: c.QueryParam("timezone"), Limit: page.Limit,
	})
}
