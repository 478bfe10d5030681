// Package names tests that a run says who did what to it, and lets only its approvers answer.
package names
