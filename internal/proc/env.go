package proc

import (
	"regexp"
	"strconv"
	"strings"
)

var shellVariable = regexp.MustCompile(`^[A-Za-z_]\w*=`)

// carryEnv gets the variables whose names a shell would drop, such as a.b, through the watchdog's. Each travels as the
// value of another, so that no lasting command line shows it, and the shell commands that it returns have env(1) set it.
func carryEnv(env []string, program string) (carried []string, restore string) {
	var names, values string
	for i, entry := range env {
		if !shellVariable.MatchString(entry) && strings.Index(entry, "=") > 0 {
			name := "TRELLIS_CARRIED_" + strconv.Itoa(i)
			entry, names, values = name+"="+entry, names+" "+name, values+` "$`+name+`"`
		}
		carried = append(carried, entry)
	}
	if names == "" {
		return carried, ""
	}
	if strings.Contains(program, "=") { // which env would take for one more variable
		values += " nice -n 0"
	}
	return carried, `set -- /usr/bin/env --` + values + ` "$@"; unset` + names + ";"
}
