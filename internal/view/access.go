package view

import "time"

// TokenSpec asks for a named token.
type TokenSpec struct {
	Name string `json:"name"`
	Role Role   `json:"role"`
}

// NewToken is a token with its secret, which is in no other reply.
type NewToken struct {
	Name  string `json:"name"`
	Role  Role   `json:"role"`
	Token string `json:"token"`
}

// Token is a named token, without its secret.
type Token struct {
	Name      string    `json:"name"`
	Role      Role      `json:"role"`
	CreatedAt time.Time `json:"created_at"`
	CreatedBy string    `json:"created_by"`
}

// TokenList holds the named tokens, by name. The host's own is not among them.
type TokenList struct {
	Tokens []Token `json:"tokens"`
}

// SingleSignOn says whether a host has it.
type SingleSignOn struct {
	// URL is where a browser begins to sign in. It is absent if the host has no [oidc].
	URL string `json:"url,omitempty"`
}
