package runs

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
)

// logCursor is a position in a work log, which is two records merged by time: the stream
// to which bodies, agents and hosts append, and the run's own entries of what was done to it.
type logCursor struct {
	stream string
	// entry is the Seq of the last one read, or else pastSubmission.
	entry int64
}

// pastSubmission is before every entry.
const pastSubmission = 1

// readLogCursor also takes the first release's, which has only the stream's part.
func readLogCursor(token string) (c logCursor, err error) {
	var entry string
	var both bool
	if c.stream, entry, both = strings.Cut(token, "_"); both {
		if c.entry, err = strconv.ParseInt(entry, 10, 64); err != nil || c.entry < 0 {
			return c, errBadToken()
		}
	}
	return c, nil
}

func (c logCursor) String() string {
	if c.entry == 0 {
		return c.stream
	}
	return c.stream + "_" + strconv.FormatInt(c.entry, 10)
}

// logPage is a page of a work log that is being filled.
type logPage struct {
	view.Log
	run machine.Summary
	at  logCursor
	// lines holds those of the stream that have been fetched and not used. streamEnds says that none follow them.
	lines      []blob.Line
	streamEnds bool
	// size and bytes are what the page still has room for. more says that something did not fit.
	size, bytes int
	more        bool
}

// Log returns a page of a run's work log.
func (s *Service) Log(ctx context.Context, id string, page view.Page) (view.Log, error) {
	at, err := readLogCursor(page.Token)
	if err != nil {
		return view.Log{}, err
	}
	p := &logPage{Log: view.Log{Entries: []view.LogEntry{}}, at: at, size: pageSize(page, maxPage), bytes: logBudget}
	// The stream is read first, so that no line comes without the entry that led to it.
	streamErr := s.fetchLines(ctx, id, p)
	e, err := s.locate(ctx, id)
	if err != nil {
		return view.Log{}, err
	} else if streamErr != nil {
		return view.Log{}, streamErr
	}
	if p.run = e.summary; p.at.entry == 0 && p.run.By != "" {
		p.add(view.LogEntry{Time: p.run.Created, Source: wire.FromPerson, By: p.run.By, Text: describeSubmission(p.run)})
		p.at.entry = pastSubmission
	}
	if err := s.merge(ctx, e, p); err != nil {
		return view.Log{}, err
	}
	if p.Cursor = p.at.String(); p.more {
		p.NextPageToken = p.Cursor
	}
	return p.Log, nil
}

func (s *Service) fetchLines(ctx context.Context, id string, p *logPage) error {
	lines, err := s.o.Values.Read(ctx, id, wire.LogStream, p.at.stream, p.size)
	if p.lines, _ = within(lines, logBudget); err == nil && len(lines) > 0 {
		lines, err = s.o.Values.Read(ctx, id, wire.LogStream, p.lines[len(p.lines)-1].Cursor, 1)
	}
	p.streamEnds = len(lines) == 0
	return err
}

func (s *Service) merge(ctx context.Context, e *execution, p *logPage) error {
	for entry, err := range s.entries(ctx, e, machine.EntryQuery{After: p.at.entry}) {
		if ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil { // a run that is in trouble is the one whose log is wanted
			s.noteUnreadEntries(e, p, err)
			break
		}
		if err := p.addLines(entry); err != nil || p.more {
			return err
		}
		if text := s.describe(ctx, e.run, entry); text != "" {
			line := view.LogEntry{Time: entry.Time(), Task: entry.Task, Node: entry.Node, Attempt: entry.Attempt, Source: wire.FromPerson, By: entry.By, Text: text}
			if !p.add(line) {
				return nil
			}
		}
		p.at.entry = entry.Seq
	}
	return p.addLines(nil)
}

// noteUnreadEntries tells a reader who starts from the top that entries are missing. The cursor stays before them, so they come once they can.
func (s *Service) noteUnreadEntries(e *execution, p *logPage, err error) {
	s.o.Log.Debug().Err(err).Str("run", e.run).Msg("cannot read a run's entries")
	if p.at.stream == "" && p.at.entry <= pastSubmission {
		text := "who has answered or acted cannot be read just now: " + s.Explain(err).Message
		p.add(view.LogEntry{Time: p.run.Created, Source: wire.FromEngine, Text: text})
	}
}

func (p *logPage) add(line view.LogEntry) bool {
	if p.size == 0 || p.bytes <= 0 {
		p.more = true
		return false
	}
	p.Entries, p.size, p.bytes = append(p.Entries, line), p.size-1, p.bytes-len(line.Text)
	return true
}

// addLines adds the stream's lines that were written before an entry, or with nil all of them.
func (p *logPage) addLines(before *machine.Entry) error {
	for ; len(p.lines) > 0; p.lines = p.lines[1:] {
		var line view.LogEntry
		if err := json.Unmarshal(p.lines[0].Data, &line); err != nil {
			return fmt.Errorf("reading the log of run %s: %w", p.run.ID, err)
		}
		if before != nil && !line.Time.Before(before.Time()) {
			return nil
		}
		if !p.hasEntryFor(line) && !p.add(line) {
			return nil
		}
		p.at.stream = p.lines[0].Cursor
	}
	p.more = p.more || !p.streamEnds
	return nil
}

// hasEntryFor reports whether a line of the stream is left out. A body or a session writes down each answer that it gets,
// for the agents that read the stream, but with no name, and again after a crash. Only a run of the first release may have no entry instead.
func (p *logPage) hasEntryFor(line view.LogEntry) bool {
	first := p.run.Entered.First
	return line.Source == wire.FromPerson && (p.run.By != "" || (first > 0 && line.Time.UnixMicro() >= first))
}
