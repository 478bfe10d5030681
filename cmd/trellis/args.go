package main

import (
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

var negativeNumber = regexp.MustCompile(`^-\.?[0-9]`)

// allowNegatives moves a negative number, and the arguments after it, behind a "--". Cobra would take it for a flag.
func allowNegatives(root *cobra.Command, args []string) []string {
	cmd, _, err := root.Find(args)
	if err != nil || cmd == root {
		return args
	}
	var before, after []string
	for i := 0; i < len(args); i++ {
		switch arg := args[i]; {
		case arg == "--":
			after, i = append(after, args[i+1:]...), len(args)
		case negativeNumber.MatchString(arg), after != nil && (arg == "-" || !strings.HasPrefix(arg, "-")):
			after = append(after, arg)
		case !needsValue(cmd, arg):
			before = append(before, arg)
		case i+1 == len(args):
			return append(before, arg) // for cobra to say that its value is missing
		default:
			before, i = append(before, arg, args[i+1]), i+1
		}
	}
	if after == nil {
		return args
	}
	return slices.Concat(before, []string{"--"}, after)
}

// needsValue reports whether arg is a flag of cmd, or ends with one, whose value is the next argument.
func needsValue(cmd *cobra.Command, arg string) bool {
	if name, long := strings.CutPrefix(arg, "--"); long {
		flag := cmd.Flag(name)
		return flag != nil && flag.NoOptDefVal == ""
	}
	for i := 1; i < len(arg) && arg[0] == '-'; i++ {
		if flag := cmd.Flags().ShorthandLookup(arg[i : i+1]); flag != nil && flag.NoOptDefVal == "" {
			return i == len(arg)-1
		}
	}
	return false
}
