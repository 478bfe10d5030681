package settings

import (
	"fmt"
	"regexp"
	"time"

	"github.com/prometheus/common/model"
)

// bareMinutes is more likely meant as months, and what it would delete does not come back.
var bareMinutes = regexp.MustCompile(`^[0-9]+m$`)

// ParseAge reads the age past which runs are deleted.
func ParseAge(text string) (time.Duration, error) {
	age, err := model.ParseDuration(text)
	if bareMinutes.MatchString(text) {
		return 0, fmt.Errorf("the age %q could mean minutes or months; write 0h%s for minutes, or give days, such as 90d", text, text)
	} else if err != nil {
		return 0, fmt.Errorf("%q is not an age; give a whole number of hours, days, weeks or years, such as 12h, 30d, 8w or 1y", text)
	}
	return time.Duration(age), nil
}

func age(into *time.Duration) field {
	return func(value any) (err error) {
		text, _ := asText(value)
		if *into, err = ParseAge(text); *into == 0 && !bareMinutes.MatchString(text) {
			return mustBe(value, `an age above zero, such as "12h", "30d" or "1y"`)
		}
		return err
	}
}
