package review

import "embed"

//go:embed gauge.js
var assets embed.FS
