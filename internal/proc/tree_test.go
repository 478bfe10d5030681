package proc

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const roleVar = "PROC_TEST_ROLE"

// TestMain lets the test binary play the processes of a tree. Each prints its id.
func TestMain(m *testing.M) {
	switch os.Getenv(roleVar) {
	case "":
		os.Exit(m.Run())
	case "host":
		if _, err := Start(play("launcher", os.Stdout), os.Args[1]); err != nil {
			panic(err)
		}
	case "leasing host":
		leasingHost(os.Args[1])
	case "launcher":
		stubborn := exec.Command("/bin/sh", "-c", `trap '' TERM; echo $$; exec sleep 600`)
		stubborn.Stdout, stubborn.Env = os.Stdout, []string{}
		if stubborn.Start() != nil || play("forker", os.Stdout).Run() != nil {
			os.Exit(1)
		}
		fmt.Println(os.Getpid())
	case "forker":
		daemon := play("daemon", os.Stdout)
		daemon.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		if daemon.Start() != nil {
			os.Exit(1)
		}
		os.Exit(0)
	case "daemon":
		fmt.Println(os.Getpid())
	}
	time.Sleep(10 * time.Minute)
}

func play(role string, out *os.File, args ...string) *exec.Cmd {
	cmd := exec.Command(os.Args[0], args...)
	cmd.Env, cmd.Stdout = append(os.Environ(), roleVar+"="+role), out
	return cmd
}

// family has start begin a launcher, and returns it with its stubborn child and its daemon.
func family(t *testing.T, start func(out *os.File)) []process {
	t.Helper()
	r, w, err := os.Pipe()
	require.NoError(t, err)
	defer r.Close()
	start(w)
	require.NoError(t, w.Close())
	var all []process
	for lines := bufio.NewScanner(r); len(all) < 3; {
		require.True(t, lines.Scan())
		pid, err := strconv.Atoi(lines.Text())
		require.NoError(t, err)
		p, ok := lookup(pid)
		require.True(t, ok)
		t.Cleanup(func() { signal(p, syscall.SIGKILL) })
		all = append(all, p)
	}
	return all
}

func alive(all []process) (n int) {
	for _, p := range all {
		if now, ok := lookup(p.pid); ok && now.identity == p.identity {
			n++
		}
	}
	return n
}

func TestStopEndsEveryDescendant(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	var tree *Tree
	all := family(t, func(out *os.File) {
		var err error
		tree, err = Start(play("launcher", out), dir)
		require.NoError(t, err)
	})
	require.NoError(t, Sweep(dir))
	require.Equal(t, 3, alive(all), "a sweep spares the trees of a live host")

	require.NoError(t, tree.Stop(50*time.Millisecond))
	require.Zero(t, alive(all))
	require.NoError(t, tree.Stop(0))
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Empty(t, left)
}

func TestKilledHost(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits out the grace before SIGKILL")
	}
	t.Parallel()
	dir := t.TempDir()
	var host *exec.Cmd
	all := family(t, func(out *os.File) {
		host = play("host", out, dir)
		require.NoError(t, host.Start())
	})
	require.NoError(t, host.Process.Kill())
	require.Error(t, host.Wait())
	require.Eventually(t, func() bool { return alive(all) == 1 }, time.Minute, 20*time.Millisecond,
		"the watchdog ends all but the daemon")
	require.NoError(t, Sweep(dir))
	require.Zero(t, alive(all))
}

func TestACopyOfTheRecordsEndsNothingWhileTheirHostLives(t *testing.T) {
	t.Parallel()
	dir, copied, moved := filepath.Join(t.TempDir(), "procs"), t.TempDir(), filepath.Join(t.TempDir(), "procs")
	var host *exec.Cmd
	all := family(t, func(out *os.File) {
		host = play("host", out, dir)
		require.NoError(t, host.Start())
		t.Cleanup(func() { _, _ = host.Process.Kill(), host.Wait() })
	})
	require.NoError(t, os.CopyFS(copied, os.DirFS(dir)))
	require.NoError(t, Sweep(copied))
	require.Equal(t, 3, alive(all))

	require.NoError(t, host.Process.Kill())
	require.Error(t, host.Wait())
	require.NoError(t, os.Rename(dir, moved))
	require.NoError(t, Sweep(moved))
	require.Zero(t, alive(all), "a directory that was moved after a crash still has its own")
}

func TestSweepSparesTheNextOwnerOfAnID(t *testing.T) {
	t.Parallel()
	stranger := exec.Command("sleep", "600")
	stranger.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	require.NoError(t, stranger.Start())
	t.Cleanup(func() { _, _ = stranger.Process.Kill(), stranger.Wait() })
	p, ok := lookup(stranger.Process.Pid)
	require.True(t, ok)

	dir := t.TempDir()
	path := filepath.Join(dir, "old"+recordSuffix)
	require.NoError(t, os.WriteFile(path, []byte(fmt.Sprintln(p.pid, p.boot, p.start-1)), 0o600))
	require.NoError(t, Sweep(dir))
	require.Equal(t, 1, alive([]process{p}))
	require.NoFileExists(t, path)
}

func TestProgramKeepsItsFilesAndStatus(t *testing.T) {
	t.Parallel()
	r, w, err := os.Pipe()
	require.NoError(t, err)
	defer r.Close()
	cmd := exec.Command("sh", "-c", `echo "$1" >&3; exit 7`, "sh", "a $b")
	cmd.ExtraFiles = []*os.File{w}
	tree, err := Start(cmd, t.TempDir())
	require.NoError(t, err)
	require.NoError(t, w.Close())
	said, _ := bufio.NewReader(r).ReadString(0)
	require.Equal(t, "a $b\n", said, "the pipe ends with the program, not with the watchdog")
	require.EqualError(t, tree.Err(), "exit status 7")
	require.NoError(t, tree.Stop(0))

	_, err = Start(exec.Command("./no-such-program"), t.TempDir())
	require.ErrorIs(t, err, os.ErrNotExist)
}

func TestAnyVariableReachesTheProgram(t *testing.T) {
	t.Parallel()
	env, err := exec.LookPath("env")
	require.NoError(t, err)
	odd := filepath.Join(t.TempDir(), "a=b")
	require.NoError(t, os.Mkdir(odd, 0o700))
	require.NoError(t, os.Symlink(env, odd+"/env"))
	for _, program := range []string{env, odd + "/env"} {
		var out strings.Builder
		cmd := exec.Command(program)
		cmd.Env, cmd.Stdout = []string{"PATH=" + os.Getenv("PATH"), "zz.profile=a 'b' $c", "-x=1"}, &out
		tree, err := Start(cmd, t.TempDir())
		require.NoError(t, err)
		require.NoError(t, errors.Join(tree.Err(), tree.Stop(time.Second)))
		require.Subset(t, strings.Split(out.String(), "\n"), []string{"zz.profile=a 'b' $c", "-x=1"})
		require.NotContains(t, out.String(), "CARRIED")
	}
}
