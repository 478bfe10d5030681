package settings

import (
	"errors"
	"fmt"
	"math"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/trellis-flow/trellis/internal/logging"
)

// A field checks a value and stores it. The value is what TOML decodes to, or a rawText.
type field func(value any) error

type fields map[string]field

// rawText is the text of a flag or a variable, which stands for a value of any type.
type rawText string

func asText(value any) (string, bool) {
	switch v := value.(type) {
	case string:
		return v, true
	case rawText:
		return string(v), true
	}
	return "", false
}

func mustBe(value any, want string) error {
	got := fmt.Sprint(value)
	switch value.(type) {
	case string, rawText:
		got = strconv.Quote(got)
	case map[string]any:
		got = "a table"
	case []any:
		got = "this list"
	}
	return fmt.Errorf("must be %s, not %s", want, got)
}

func text(into *string) field {
	return func(value any) error {
		s, ok := asText(value)
		if !ok {
			return mustBe(value, "a string in quotes")
		}
		*into = s
		return nil
	}
}

func level(into *string) field {
	return func(value any) error {
		s, ok := asText(value)
		if _, err := logging.ParseLevel(s); !ok || err != nil {
			return mustBe(value, "debug, info, warn or error")
		}
		*into = strings.ToLower(s)
		return nil
	}
}

func hostPort(into *string) field {
	return func(value any) error {
		s, _ := asText(value)
		_, port, err := net.SplitHostPort(s)
		if err == nil {
			_, err = strconv.ParseUint(port, 10, 16)
		}
		if err != nil || strings.Contains(s, "/") {
			return mustBe(value, `an address in the form "HOST:PORT"`)
		}
		*into = s
		return nil
	}
}

func directory(into *string, base string) field {
	return func(value any) error {
		path, _ := asText(value)
		if path == "" {
			return mustBe(value, "a path in quotes")
		}
		if rest, ok := strings.CutPrefix(path, "~/"); ok {
			home, err := os.UserHomeDir()
			if err != nil {
				return err
			}
			path = filepath.Join(home, rest)
		}
		if !filepath.IsAbs(path) {
			path = filepath.Join(base, path)
		}
		*into = filepath.Clean(path)
		return nil
	}
}

// store is a directory, or a bucket with a prefix. A URL may hold a password, so a wrong one is not quoted.
func store(into *string, base string) field {
	return func(value any) error {
		s, _ := asText(value)
		if !strings.Contains(s, "://") {
			return directory(into, base)(value)
		}
		if u, ok := plainURL(s); !ok || u.Scheme != "s3" || u.Port() != "" {
			return errors.New(`must be a directory or "s3://BUCKET/PREFIX"; the server's address goes in s3_endpoint`)
		}
		*into = "s3" + strings.TrimRight(s[len("s3"):], "/")
		return nil
	}
}

func endpoint(into *string) field {
	return func(value any) error {
		s, _ := asText(value)
		u, ok := plainURL(s)
		if !ok || u.Scheme != "http" && u.Scheme != "https" || strings.Trim(u.Path, "/") != "" {
			return errors.New(`must be a URL with no path or password, such as "https://s3.example.com:9000"`)
		}
		*into = u.Scheme + "://" + u.Host
		return nil
	}
}

func webURL(into *string) field {
	return func(value any) error {
		s, _ := asText(value)
		if u, ok := plainURL(s); !ok || u.Scheme != "http" && u.Scheme != "https" {
			return errors.New(`must be a URL that starts with http:// or https://, and has no query or password`)
		}
		*into = strings.TrimSuffix(s, "/")
		return nil
	}
}

// plainURL takes a URL that has only a scheme, a host and perhaps a path.
func plainURL(s string) (*url.URL, bool) {
	u, err := url.Parse(s)
	return u, err == nil && u.Host != "" && u.User == nil && !strings.ContainsAny(s, "?#")
}

// program is a path, or a bare name to be looked up on PATH.
func program(into *string, base string) field {
	return func(value any) error {
		if s, _ := asText(value); strings.Contains(s, "/") {
			return directory(into, base)(value)
		}
		return text(into)(value)
	}
}

func count(into *int, least int64) field {
	return func(value any) error {
		n, ok := value.(int64)
		if s, isRaw := value.(rawText); isRaw {
			var err error
			n, err = strconv.ParseInt(string(s), 10, 64)
			ok = err == nil
		}
		if !ok || n < least || n > math.MaxInt32 {
			return mustBe(value, fmt.Sprintf("a whole number from %d to %d", least, math.MaxInt32))
		}
		*into = int(n)
		return nil
	}
}

// negated reads true or false into a setting whose zero value is true.
func negated(into *bool) field {
	return func(value any) error {
		var on bool
		err := boolean(&on)(value)
		*into = !on
		return err
	}
}

func boolean(into *bool) field {
	return func(value any) error {
		on, ok := value.(bool)
		if s, isRaw := value.(rawText); isRaw {
			var err error
			on, err = strconv.ParseBool(string(s))
			ok = err == nil
		}
		if !ok {
			return mustBe(value, "true or false")
		}
		*into = on
		return nil
	}
}

func duration(into *time.Duration, least time.Duration) field {
	return func(value any) error {
		s, _ := asText(value)
		d, err := time.ParseDuration(s)
		if err != nil || d < least {
			return mustBe(value, fmt.Sprintf(`a duration of at least %s, such as "20s" or "1h30m"`, least))
		}
		*into = d
		return nil
	}
}

func size(into *int64) field {
	return func(value any) error {
		s := fmt.Sprint(value)
		n, err := humanize.ParseBytes(s)
		// The library drops commas, which would read "1,5 MB" as fifteen.
		if err != nil || n == 0 || n > math.MaxInt64 || strings.Contains(s, ",") {
			return mustBe(value, `a number of bytes, or a size such as "64 MiB"`)
		}
		*into = int64(n)
		return nil
	}
}

// list takes commas between the items of a flag or a variable.
func list(into *[]string) field {
	return func(value any) error {
		if s, ok := value.(rawText); ok {
			*into = strings.FieldsFunc(string(s), func(r rune) bool { return r == ',' || r == ' ' })
			return nil
		}
		items, ok := value.([]any)
		texts := make([]string, len(items))
		for i := 0; ok && i < len(items); i++ {
			texts[i], ok = items[i].(string)
		}
		if !ok {
			return mustBe(value, `a list of strings, such as ["a", "b"]`)
		}
		*into = texts
		return nil
	}
}

// patterns is a list of paths inside a repository, which may have wildcards.
func patterns(into *[]string) field {
	return func(value any) error {
		if err := list(into)(value); err != nil {
			return err
		}
		for _, pattern := range *into {
			if !filepath.IsLocal(pattern) {
				return mustBe(pattern, `paths from the top of the repository, such as ".env" or "config/*.local"`)
			}
		}
		return nil
	}
}

// variables never quotes a value, since that may be a key to an API.
func variables(into *map[string]string) field {
	return func(value any) error {
		table, ok := value.(map[string]any)
		*into = make(map[string]string, len(table))
		for name, v := range table {
			if ok {
				(*into)[name], ok = v.(string)
			}
		}
		if !ok {
			return errors.New(`must be a table of strings, such as { NAME = "value" }`)
		}
		return nil
	}
}
