// Package launcher is the first program in a sandbox. It opens ports on the sandbox's own loopback,
// hands them to the host, which serves them, and then becomes the confined program.
//
// Any program that links a host can play it. It imports only the standard library, so that it is initialised early.
package launcher

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"
)

// The launcher is started as Program with the one argument Argument. Its extra files are the host's socket, and the host's executable.
const (
	Program  = "/proc/self/fd/4"
	Argument = "trellis-sandbox-launcher"

	socketFD, programFD = 3, 4
)

// Request says what to run. It comes by the socket, so that nothing outside the sandbox runs with the program's environment.
type Request struct {
	Path      string
	Args, Env []string
	// Listen has the addresses to open. The last is that of the proxy, whose URL is put in each of ProxyVariables.
	Listen, ProxyVariables []string
}

func init() {
	if len(os.Args) == 2 && os.Args[1] == Argument {
		fmt.Fprintln(os.Stderr, launch())
		os.Exit(1)
	}
}

// launch returns only if it fails.
func launch() error {
	syscall.CloseOnExec(socketFD)
	syscall.CloseOnExec(programFD)
	socket := os.NewFile(socketFD, "host")
	defer socket.Close()
	var r Request
	if err := json.NewDecoder(socket).Decode(&r); err != nil {
		return err
	}
	var last net.Addr
	for _, address := range r.Listen {
		port, err := new(net.ListenConfig).Listen(context.Background(), "tcp", address)
		if err != nil {
			return err
		}
		last = port.Addr()
		if err := send(port); err != nil {
			return err
		}
	}
	for _, name := range r.ProxyVariables {
		r.Env = append(r.Env, name+"=http://"+last.String())
	}
	return fmt.Errorf("%s: %w", r.Path, syscall.Exec(r.Path, r.Args, r.Env)) //nolint:gosec // the host's own request
}

func send(port net.Listener) error {
	raw, err := port.(*net.TCPListener).SyscallConn() //nolint:forcetypeassert // the network is tcp
	if err != nil {
		return err
	}
	failure := raw.Control(func(fd uintptr) { err = syscall.Sendmsg(socketFD, []byte{0}, syscall.UnixRights(int(fd)), nil, 0) })
	return errors.Join(failure, err, port.Close())
}

// Exchange is the host's side. It returns a listener for each address of r.Listen.
func Exchange(socket *net.UnixConn, r Request) (ports []net.Listener, err error) {
	err = json.NewEncoder(socket).Encode(r)
	for err == nil && len(ports) < len(r.Listen) {
		var port net.Listener
		if port, err = receive(socket); err == nil {
			ports = append(ports, port)
		}
	}
	return ports, err
}

func receive(socket *net.UnixConn) (net.Listener, error) {
	control := make([]byte, syscall.CmsgSpace(4))
	_, n, _, _, err := socket.ReadMsgUnix(make([]byte, 1), control)
	if err != nil {
		return nil, err
	}
	messages, err := syscall.ParseSocketControlMessage(control[:n])
	if len(messages) != 1 {
		return nil, errors.Join(errors.New("the launcher sent no port"), err)
	}
	fds, err := syscall.ParseUnixRights(&messages[0])
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fds[0]), "port")
	defer file.Close()
	return net.FileListener(file)
}
