//go:build ignore

// This prints the OpenAPI document, for api-types.js.
package main

import (
	"fmt"
	"net/http/httptest"

	"github.com/trellis-flow/trellis/api"
	"github.com/trellis-flow/trellis/internal/access"
)

func main() {
	request, reply := httptest.NewRequest("GET", "http://localhost/api/openapi.json", nil), httptest.NewRecorder()
	request.Header.Set("Authorization", "Bearer any")
	api.New(api.Options{Access: access.New(access.Options{Token: "any"})}).ServeHTTP(reply, request)
	fmt.Print(reply.Body)
}
