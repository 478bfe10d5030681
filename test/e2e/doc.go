// Package e2e runs real agents against a loopback stand-in for their models'
// APIs. Its tests need the build tag e2e and an empty environment: run.sh gives both.
package e2e
