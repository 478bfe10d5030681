package temporaltest

import (
	"context"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
)

// postgres is a PostgreSQL server on loopback, with all its files under dir.
type postgres struct {
	*daemon
	bin, dir, port, user, password string
	// owner is nobody for root, under whom PostgreSQL does not run, and otherwise nil.
	owner *syscall.Credential
}

func (p *postgres) data() string { return filepath.Join(p.dir, "data") }

// environ points PostgreSQL's programs at the server.
func (p *postgres) environ() []string {
	return []string{
		"PATH=" + p.bin + string(os.PathListSeparator) + os.Getenv("PATH"),
		"PGDATA=" + p.data(), "PGHOST=" + loopback, "PGPORT=" + p.port, "PGUSER=" + p.user, "PGPASSWORD=" + p.password,
	}
}

func (p *postgres) command(program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(context.Background(), program, args...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = p.dir, p.environ(), &syscall.SysProcAttr{Credential: p.owner}
	return cmd
}

func (p *postgres) tool(name string, args ...string) *exec.Cmd {
	return p.command(filepath.Join(p.bin, name), args...)
}

func (p *postgres) makeDir() error {
	if err := os.Mkdir(p.dir, 0o700); err != nil || os.Geteuid() != 0 {
		return err
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return err
	}
	uid, _ := strconv.Atoi(nobody.Uid) // decimal on every Unix
	gid, _ := strconv.Atoi(nobody.Gid)
	p.owner = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	return os.Chown(p.dir, uid, gid)
}

// create does what the image does on its first start: it makes a database named for the user, and runs some SQL.
// The image's locale, en_US, is not on every system.
func (p *postgres) create(sql string) error {
	if err := p.makeDir(); err != nil {
		return err
	}
	password := filepath.Join(p.dir, "password")
	if err := os.WriteFile(password, []byte(p.password), 0o644); err != nil {
		return err
	}
	err := run(p.tool("initdb", "--username", p.user, "--pwfile", password, "--auth=scram-sha-256", "--no-sync", "--encoding=UTF8", "--locale=C"))
	if err == nil {
		err = p.start()
	}
	if err != nil {
		return err
	}
	return run(p.tool("psql", "-X", "-v", "ON_ERROR_STOP=1", "-d", "postgres", "-c", "CREATE DATABASE "+p.user, "-c", sql))
}

func (p *postgres) start() error {
	log := filepath.Join(p.dir, "postgres.log")
	// On QUIT it ends at once, but unlike on KILL it frees its shared memory.
	d, err := keepRunning(log, "QUIT", func() *exec.Cmd { return p.tool("postgres", "-h", loopback, "-p", p.port, "-k", "") })
	if err != nil {
		return err
	}
	p.daemon = d
	return await(log, func() error { return run(p.tool("pg_isready", "-d", "postgres")) })
}
