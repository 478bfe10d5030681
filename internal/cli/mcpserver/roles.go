package mcpserver

import (
	"context"
	"slices"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/trellis-flow/trellis/internal/view"
)

// roleTimeout is how long a list of the tools waits for the server.
const roleTimeout = 5 * time.Second

// hideForbidden keeps out of the list the tools that the server would refuse.
func (s *server) hideForbidden(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
		result, err := next(ctx, method, request)
		if list, ok := result.(*mcp.ListToolsResult); ok && err == nil {
			role := s.role(ctx)
			list.Tools = slices.DeleteFunc(list.Tools, func(t *mcp.Tool) bool { return !role.Allows(s.needs[t.Name]) })
		}
		return result, err
	}
}

// role starts no server. With none to ask, it is admin, as it would be on one that a tool starts.
func (s *server) role(ctx context.Context) view.Role {
	ctx, cancel := context.WithTimeout(ctx, roleTimeout)
	defer cancel()
	c, err := s.Project.Connect(ctx)
	if err != nil {
		return view.RoleAdmin
	}
	switch caller, err := c.Caller(ctx); {
	case err == nil:
		return caller.Role
	case view.CodeOf(err) == view.CodeUnauthorized:
		return view.RoleViewer // whose tools then say what is wrong with the token
	}
	return view.RoleAdmin
}
