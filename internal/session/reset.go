package session

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const (
	// minLimit tells a usage limit from the pause that a provider asks for after too many requests. maxLimit is a month, with some to spare.
	minLimit = time.Minute
	maxLimit = 35 * 24 * time.Hour
	// justPassed is how long after a time of day a limit may still name it, and not mean tomorrow's.
	justPassed = 10 * time.Minute
)

// ACP has no field for the end of a limit, so these read the providers' own words.
var (
	epochPattern = regexp.MustCompile(`limit reached\|(\d{10})\b`)
	delayPattern = regexp.MustCompile(`(?i)(?:resets?|retry|try again) (?:in|after) ((?:[\d.]+ ?[a-z]+,? ?(?:and )?)+)`)
	spanPattern  = regexp.MustCompile(`(?i)([\d.]+) ?(ms|milli|d|h|m|s)`)
	clockPattern = regexp.MustCompile(`(?i)(?:resets?(?: at| on)?|try again at) (?:([a-z]{3})[a-z]* (\d\d?)(?:st|nd|rd|th)?,? (?:(\d{4}),? )?(?:at )?)?` +
		`(\d\d?)(?::(\d\d))? ?([ap]m)(?: \(([\w/+-]+)\))?`)
	spanUnits = map[string]time.Duration{"ms": time.Millisecond, "milli": time.Millisecond, "s": time.Second, "m": time.Minute, "h": time.Hour, "d": 24 * time.Hour}
)

// resetIn returns the end of the usage limit that a provider's error tells of, or zero. A time with no zone is in that of now.
func resetIn(text string, now time.Time) time.Time {
	if m := epochPattern.FindStringSubmatch(text); m != nil {
		seconds, _ := strconv.ParseInt(m[1], 10, 64) // ten digits
		return time.Unix(seconds, 0)
	}
	if m := delayPattern.FindStringSubmatch(text); m != nil {
		var delay time.Duration
		for _, span := range spanPattern.FindAllStringSubmatch(m[1], -1) {
			n, _ := strconv.ParseFloat(span[1], 64) // zero if it is none
			delay += time.Duration(min(n, 1e5) * float64(spanUnits[strings.ToLower(span[2])]))
		}
		if delay >= minLimit {
			return now.Add(delay)
		}
	}
	m := clockPattern.FindStringSubmatch(text)
	if m == nil {
		return time.Time{}
	}
	month, day, year, clock, zone := m[1], m[2], m[3], m[4]+":"+cmp.Or(m[5], "00")+strings.ToUpper(m[6]), m[7]
	if zone != "" {
		location, err := time.LoadLocation(zone)
		if err != nil {
			return time.Time{}
		}
		now = now.In(location)
	}
	date := cmp.Or(month, now.Format("Jan")) + " " + cmp.Or(day, now.Format("2")) + " " + cmp.Or(year, now.Format("2006"))
	at, err := time.ParseInLocation("Jan 2 2006 3:04PM", date+" "+clock, now.Location())
	switch {
	case err != nil:
		return time.Time{}
	case now.Sub(at) < justPassed || year != "":
		return at
	case month != "":
		return at.AddDate(1, 0, 0)
	}
	return at.AddDate(0, 0, 1)
}
