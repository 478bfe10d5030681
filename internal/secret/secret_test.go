package secret_test

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/clip"
	"github.com/trellis-flow/trellis/internal/secret"
)

const (
	token = "tok-0123456789abcdef"
	key   = "-----BEGIN KEY-----\nMIIEvQIBADANBgkq\nAb==\n-----END KEY-----\n"
)

var set = secret.New(map[string]secret.Secret{
	"TOKEN": {Value: token, Variable: "MY_TOKEN"}, "LONGER": {Value: token + "-and-more"}, "KEY": {Value: key}, "ODD": {Value: `p&ss "wörd"/1`},
	"SHORT": {Value: "1234567"}, "UNSET": {Variable: "UNSET", Problem: "it is empty"},
})

func TestMask(t *testing.T) {
	for text, want := range map[string]string{
		"nothing, and 1234567":                      "nothing, and 1234567",
		"a " + token + token + " b":                 "a [secret TOKEN][secret TOKEN] b",
		token + "-and-more!":                        "[secret LONGER]!",
		"<" + key + ">":                             "<[secret KEY]>",
		"+-----BEGIN KEY-----\n+MIIEvQIBADANBgkq\n": "+[secret KEY]\n+[secret KEY]\n",
		`{"a":"p\u0026ss \"wörd\"/1"}`:              `{"a":"[secret ODD]"}`,
		`"p&ss \"wörd\"/1"`:                         `"[secret ODD]"`,
		"?q=p%26ss+%22w%C3%B6rd%22%2F1":             "?q=[secret ODD]",
		clip.Head("x "+token, 14):                   "x [secret LONGER]…",
		clip.Tail(token+" x", 14):                   "…[secret TOKEN] x",
		clip.Head("x "+token, 6):                    "x tok-…",
	} {
		assert.Equal(t, want, set.Mask(text), text)
	}
	assert.Equal(t, token, (*secret.Set)(nil).Mask(token))
}

func TestAStreamMasksAsTheWholeTextIsMasked(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	words := []string{token, token + "-and-more", "tok-01", "t", " ", "é", "\n", `p&ss "wörd"/1`, key, "plain"}
	for range 2000 {
		var text string
		for range random.IntN(8) {
			text += words[random.IntN(len(words))]
		}
		text += "."
		stream, got := set.Stream(), ""
		for rest := text; rest != ""; {
			n := 1 + random.IntN(min(len(rest), 12))
			got, rest = got+stream.Write(rest[:n]), rest[n:]
		}
		require.Equal(t, set.Mask(text), got+stream.Flush(), "%q", text)
	}
}

func TestAFlushGivesUpLessThanHalfOfASecret(t *testing.T) {
	for cut := 1; cut < len(token); cut++ {
		stream := set.Stream()
		first := stream.Write("a "+token[:cut]) + stream.Flush()
		second := stream.Write(token[cut:]+" b") + stream.Flush()
		assert.NotContains(t, first, token[:len(token)/2])
		assert.Regexp(t, `^\[secret \w+\] b$`, second)
	}
	stream := set.Stream()
	assert.Equal(t, "a tok, b", stream.Write("a tok")+stream.Flush()+stream.Flush()+stream.Write(", b"))
}

func TestReader(t *testing.T) {
	masked, err := io.ReadAll(iotest.OneByteReader(set.Reader(iotest.OneByteReader(strings.NewReader("a " + key + " tok")))))
	require.NoError(t, err)
	assert.Equal(t, "a [secret KEY] tok", string(masked))
}

func TestLogger(t *testing.T) {
	var out bytes.Buffer
	log := set.Logger(zerolog.New(&out).Level(zerolog.InfoLevel).With().Str("app", "x").Logger())
	log.Debug().Msg("left out")
	log.Warn().Err(errors.New(key)).Strs("all", []string{token}).Int64("n", 1<<60+1).Msg("is " + token)
	assert.Equal(t, `{"level":"warn","app":"x","all":["[secret TOKEN]"],"error":"[secret KEY]","n":1152921504606846977,"message":"is [secret TOKEN]"}`+"\n", out.String())
}

func TestValuesAndVariables(t *testing.T) {
	_, err := set.Value("UNSET")
	require.EqualError(t, err, "the secret UNSET is not set: it is empty")
	_, err = set.Value("NOPE")
	require.ErrorContains(t, err, "which has KEY, LONGER, ODD")
	assert.Equal(t, []string{"TOKEN=1", "MY_TOKEN_2=3"}, set.Withhold([]string{"TOKEN=1", "MY_TOKEN=2", "MY_TOKEN_2=3", "UNSET="}))
}
