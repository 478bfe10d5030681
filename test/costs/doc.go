// Package costs tests the cost report against the manifests, on real hosts.
package costs
