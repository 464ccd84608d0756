package command

import (
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// pipe carries one stream of a program, and of whatever that leaves running.
type pipe struct {
	reader, writer *os.File
	// read gets nil once every writer has closed the pipe.
	read chan error
}

func newPipe(to *lineWriter) (*pipe, error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	p := &pipe{reader: reader, writer: writer, read: make(chan error, 1)}
	go func() {
		_, err := io.Copy(to, reader)
		to.flush()
		p.read <- err
	}()
	return p, nil
}

// stopBy lets reading go on until every writer has gone, or the deadline.
func (p *pipe) stopBy(deadline time.Time) {
	_ = p.writer.Close()                   // Only the program wrote to it.
	_ = p.reader.SetReadDeadline(deadline) // Every pipe takes one.
}

// finish waits for reading to stop. If a daemon still holds the pipe
// then, closing it would kill the daemon at its next write. So it goes to a cat,
// which outlives the agent, keeps nothing, and ends when the daemon does.
func (p *pipe) finish() error {
	defer p.reader.Close()
	if <-p.read == nil {
		return nil
	}
	sink := exec.Command("/bin/cat")
	sink.Stdin, sink.Dir, sink.Env = p.reader, "/", []string{}
	sink.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := sink.Start(); err != nil {
		return err
	}
	go func() { _ = sink.Wait() }() // Only to reap it.
	return nil
}
