package settings

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/view"
)

const oidcHead = "secrets.sso.env = 'SET'\n[oidc]\n"

func TestTheHighestRoleOfEachPersonAndGroupIsKept(t *testing.T) {
	s, err := loadIn(t, map[string]string{FileName: oidcHead + `issuer = "https://id.example.com/"
client_id = "trellis"
client_secret = "sso"
[oidc.roles]
viewer = ["ana@example.com", "group:Staff", "group:a@example.com"]
operator = ["Ana@Example.com"]
answerer = ["ana@example.com", "group:Staff"]
`})
	require.NoError(t, err)
	assert.Equal(t, &OIDC{
		Issuer: "https://id.example.com/", ClientID: "trellis", ClientSecret: "sso",
		People: map[string]view.Role{"ana@example.com": view.RoleOperator},
		Groups: map[string]view.Role{"Staff": view.RoleAnswerer, "a@example.com": view.RoleViewer},
	}, s.OIDC)
}

func TestMistakesInOIDC(t *testing.T) {
	const client = "issuer = 'http://127.0.0.1:1'\nclient_id = 'x'\n"
	for table, want := range map[string]string{
		"client_id = 'x'":                            ":2: [oidc] needs an issuer and a client_id",
		"issuer = 'http://id.example.com'":           ":3: oidc.issuer must be a URL that starts with https://",
		client:                                       ":2: [oidc] gives nobody a role",
		client + "client_secret = 'hunter2'":         ":5: oidc.client_secret must be the name of a secret",
		client + "roles = ['a@example.com']":         ":5: oidc.roles must be a table",
		client + "roles.admins = ['a@example.com']":  `:5: unknown key "oidc.roles.admins"; did you mean admin?`,
		client + "roles.admin = 'a@example.com'":     ":5: oidc.roles.admin must be a list",
		client + "roles.admin = ['platform']":        `"group:platform", not "platform"`,
		client + "roles.viewer = ['*@example.com']":  "must be whole e-mail addresses",
		client + "roles.viewer = ['a@example.com ']": "must be whole e-mail addresses",
	} {
		_, err := loadIn(t, map[string]string{FileName: oidcHead + table})
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}
