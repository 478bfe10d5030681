package access

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/view"
)

// The tests that let time pass run on synctest's clock.

const (
	short = "hunter2"
	here  = "127.0.0.1:1"
)

func signIn(t *testing.T, g *Gate, token string) Session {
	t.Helper()
	s, err := g.SignIn(t.Context(), here, token)
	require.NoError(t, err)
	return s
}

func admits(t *testing.T, g *Gate, s Session) bool {
	_, err := g.Resume(t.Context(), s.ID, []string{s.Key})
	return err == nil
}

func addToken(t *testing.T, g *Gate, name string) string {
	t.Helper()
	made, err := g.AddToken(t.Context(), view.TokenSpec{Name: name, Role: view.RoleViewer})
	require.NoError(t, err)
	return made.Token
}

func TestANameCannotPassForAnother(t *testing.T) {
	g := New(Options{Store: blob.Dir(t.TempDir())})
	for _, name := range []string{"", "admin", "temporal", "trellis", "Admin", "аdmin", "ana ", "ana\n", "ana@example.com", "schedule:x", "..", "a/b", strings.Repeat("a", 65)} {
		_, err := g.AddToken(t.Context(), view.TokenSpec{Name: name, Role: view.RoleViewer})
		assert.Equal(t, view.CodeInvalid, view.CodeOf(err), "%q", name)
	}
	for _, name := range []string{"a", "lock", "ci_2.json", "7" + strings.Repeat("_", 63)} {
		pass, err := g.Admit(t.Context(), here, addToken(t, g, name))
		require.NoError(t, err)
		assert.Equal(t, name, pass.Name)
	}
}

func TestAnotherHostDropsATokenWithinSecondsAndTakesItsSuccessorAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := Options{Store: blob.Dir(t.TempDir())}
		a, b := New(o), New(o)
		old := signIn(t, b, addToken(t, a, "ana"))
		pass, err := b.Resume(t.Context(), old.ID, nil)
		require.NoError(t, err)
		ctx, stop := pass.Watch(t.Context())
		defer stop()

		began := time.Now()
		require.NoError(t, a.DeleteToken(t.Context(), "ana"))
		assert.True(t, admits(t, b, signIn(t, b, addToken(t, a, "ana"))))
		<-ctx.Done()
		assert.LessOrEqual(t, time.Since(began), 3*time.Second)
		assert.ErrorContains(t, context.Cause(ctx), "has been deleted")
		assert.False(t, admits(t, b, old), "the name has come back, but not its sessions")
	})
}

func TestChangingTheHostsTokenEndsOnlyItsSessions(t *testing.T) {
	store := blob.Dir(t.TempDir())
	before := New(Options{Token: short, Store: store})
	own, named := signIn(t, before, short), signIn(t, before, addToken(t, before, "ana"))
	after := New(Options{Token: "another", Store: store})
	assert.False(t, admits(t, after, own))
	assert.True(t, admits(t, after, named))

	rows, err := store.Rows(t.Context(), ".sessions")
	require.NoError(t, err)
	for _, secret := range []string{own.ID, own.Key, short, digest(short)} {
		assert.NotContains(t, fmt.Sprintf("%s", rows), secret)
	}
}

func TestSessionsExpireAndAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := blob.Dir(t.TempDir())
		g := New(Options{Token: short, Store: store})
		stored := func() int {
			rows, err := store.Rows(t.Context(), ".sessions")
			require.NoError(t, err)
			return len(rows)
		}
		ana := signIn(t, g, addToken(t, g, "ana"))
		var own []Session
		for range maxSessions + 1 {
			time.Sleep(time.Second)
			own = append(own, signIn(t, g, short))
		}
		assert.Equal(t, maxSessions+1, stored())
		assert.False(t, admits(t, g, own[0]))
		assert.True(t, admits(t, g, own[1]))
		assert.True(t, admits(t, g, ana), "one name's sessions push out no other's")

		time.Sleep(tokenSessionLife + time.Second)
		assert.False(t, admits(t, g, own[maxSessions]))
		signIn(t, g, short)
		assert.Equal(t, 1, stored())
	})
}

func TestADamagedTokenAdmitsNobodyAndCanBeDeleted(t *testing.T) {
	dir := t.TempDir()
	g := New(Options{Store: blob.Dir(dir)})
	secret := addToken(t, g, "ana")
	require.NoError(t, os.Truncate(filepath.Join(dir, ".tokens", "ana.json"), 9))
	_, err := g.Admit(t.Context(), here, secret)
	assert.Equal(t, view.CodeUnauthorized, view.CodeOf(err))
	require.NoError(t, g.DeleteToken(t.Context(), "ana"))
	addToken(t, g, "ana")
}

// hung is a store whose reads ignore their context, as those of a lost mount do.
type hung struct {
	blob.Dir
	reads chan struct{}
}

func (h hung) Row(context.Context, string, string) ([]byte, error) {
	h.reads <- struct{}{}
	return nil, nil
}

func TestAStoreThatHangsHoldsFewThreads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := hung{blob.Dir(t.TempDir()), make(chan struct{})}
		g := New(Options{Store: store})
		secret := addToken(t, g, "ana")
		for range 2 * maxReads {
			_, err := g.Admit(t.Context(), here, secret)
			require.ErrorContains(t, err, "it does not answer")
		}
		for range maxReads { // synctest fails the test if any more are left
			<-store.reads
		}
	})
}

func TestTheRateOfGuesses(t *testing.T) {
	for what, c := range map[string]struct {
		from   func(i int) string
		inHour int
	}{
		"one address":      {func(i int) string { return fmt.Sprint("127.0.0.1:", i%65536) }, 10 + 600},
		"one IPv6 network": {func(i int) string { return fmt.Sprintf("[2001:db8::%x]:1", i) }, 10 + 600},
		"many addresses":   {func(i int) string { return fmt.Sprintf("127.0.%d.%d:1", i>>8, i&255) }, 100 + 3600},
	} {
		synctest.Test(t, func(t *testing.T) {
			g, checked := New(Options{Token: short}), 0
			for i := range 4 * 3600 {
				if _, err := g.Admit(t.Context(), c.from(i), fmt.Sprint("guess", i)); view.CodeOf(err) == view.CodeUnauthorized {
					checked++
				}
				time.Sleep(time.Second / 4)
			}
			assert.InDelta(t, c.inHour, checked, 2, what)
		})
	}
}

func TestWhomAGuesserLocksOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		long := strings.Repeat("L", 26)
		g := New(Options{Token: short, MetricsToken: long})
		_, err := g.Admit(t.Context(), here, long)
		require.Equal(t, view.CodeUnauthorized, view.CodeOf(err), "the metrics token is good for nothing else")
		for view.CodeOf(err) == view.CodeUnauthorized {
			_, err = g.SignIn(t.Context(), here, "guess")
		}

		_, err = g.Admit(t.Context(), here, short)
		var refusal *view.Error
		require.ErrorAs(t, err, &refusal)
		assert.Equal(t, view.CodeThrottled, refusal.Code, "a right guess is not told from a wrong one")
		assert.NoError(t, g.AdmitToMetrics(t.Context(), here, long), "a long token")
		_, err = g.Admit(t.Context(), "127.0.0.2:1", short)
		assert.NoError(t, err, "another address")

		time.Sleep(time.Duration(refusal.RetryAfter) * time.Second)
		_, err = g.Admit(t.Context(), here, short)
		assert.NoError(t, err)
	})
}
