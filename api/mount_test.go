package api

import (
	"testing"

	"github.com/labstack/echo/v4"
	"github.com/stretchr/testify/assert"
)

func TestARouteWithNoRoleDoesNotStart(t *testing.T) {
	assert.PanicsWithValue(t, "api: the route GET /new has no role", func() { new(server).mount(echo.New(), raw("", "GET /new", "", "", nil, nil)) })
}
