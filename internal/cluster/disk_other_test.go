//go:build !linux

package cluster_test

func (c *cluster) fullDisk(_, _ *host) {
	c.t.Log("a full disk is tested on Linux only, where one process can limit the files of another")
}
