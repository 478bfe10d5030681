//go:build e2e

package blob_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/testkit/s3test"
)

func TestS3(t *testing.T) {
	server := s3test.Start(t)
	open := func(location string, o blob.S3Options) *blob.S3 {
		s, err := blob.NewS3(location, o)
		require.NoError(t, err)
		return s
	}
	// behind returns a store whose requests go through a proxy that meddles.
	behind := func(t *testing.T, meddle func(*httputil.ReverseProxy)) *blob.S3 {
		target, err := url.Parse(server.Endpoint)
		require.NoError(t, err)
		proxy := httputil.NewSingleHostReverseProxy(target)
		meddle(proxy)
		front, o := httptest.NewServer(proxy), server
		t.Cleanup(front.Close)
		o.Endpoint = front.URL
		return open("s3://"+s3test.Bucket, o)
	}

	require.NoError(t, open("s3://"+s3test.Bucket, server).Check(t.Context()))
	suite(t, func() blob.Store { return open("s3://"+s3test.Bucket+"/a/pré fix", server) }, func(name string, data []byte) error {
		return open("s3://"+s3test.Bucket+"/a/pré fix", server).Overwrite(t.Context(), name, data)
	})

	t.Run("a wrong key is explained", func(t *testing.T) {
		o := server
		o.SecretAccessKey = "wrong"
		s := open("s3://"+s3test.Bucket, o)
		require.ErrorContains(t, s.Check(t.Context()), "TRELLIS_S3_SECRET_ACCESS_KEY")
		_, err := s.Put(t.Context(), "r", []byte("1"))
		require.ErrorIs(t, err, blob.ErrFault)
		_, err = s.Read(t.Context(), "r", "log", "", 1)
		require.ErrorIs(t, err, blob.ErrFault, "a stream that cannot be read is not an empty one")
		assert.ErrorIs(t, s.Delete(t.Context(), "r"), blob.ErrFault)
	})
	t.Run("a lost reply repeats no line", func(t *testing.T) {
		var lost atomic.Bool
		s := behind(t, func(p *httputil.ReverseProxy) {
			p.ModifyResponse = func(r *http.Response) error {
				if r.Request.Method == http.MethodPut && !lost.Swap(true) {
					return errors.New("the reply is lost")
				}
				return nil
			}
		})
		add(t, s, "lossy", "log", "1")
		add(t, s, "lossy", "log", "2")
		got, _ := readAll(t, s, "lossy", "log", "", 10)
		assert.True(t, lost.Load())
		assert.Equal(t, []string{"1", "2"}, got)
	})
	t.Run("notes are listed only when there is a new one", func(t *testing.T) {
		var lists atomic.Int32
		reader := behind(t, func(p *httputil.ReverseProxy) {
			p.ModifyResponse = func(r *http.Response) error {
				if r.Request.URL.Query().Has("list-type") {
					lists.Add(1)
				}
				return nil
			}
		})
		reader.RelistAfter(time.Hour)
		writer, want := open("s3://"+s3test.Bucket, server), map[string][]byte{}
		expect := func(wantLists int) {
			t.Helper()
			for range 5 {
				got, err := reader.Notes(t.Context())
				require.NoError(t, err)
				require.Equal(t, want, got)
			}
			assert.EqualValues(t, wantLists, lists.Swap(0))
		}
		set := func(name string, data []byte) {
			require.NoError(t, writer.SetNote(t.Context(), name, data))
			if want[name] = data; data == nil {
				delete(want, name)
			}
		}
		expect(1)
		set("a", []byte("joins"))
		expect(1)
		set("a", []byte("renews"))
		expect(0)
		set("a", nil)
		expect(0)
		set("b", []byte("joins"))
		expect(1)
		set("a", []byte("is back"))
		expect(1)

		require.NoError(t, writer.Overwrite(t.Context(), ".notes/older", []byte("says nothing of it")))
		expect(0)
		want["older"] = []byte("says nothing of it")
		reader.RelistAfter(0)
		expect(5)
	})
}
