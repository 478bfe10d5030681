package wire

import "time"

// LogStream is the name of the stream that holds a run's work log.
const LogStream = "log"

// TranscriptStream is the name of the stream that holds a task's transcripts.
func TranscriptStream(task string) string { return "transcript-" + task }

// LogEntry is one line of a run's work log.
type LogEntry struct {
	Time    time.Time `json:"time"`
	Task    string    `json:"task_id,omitempty"`
	Node    string    `json:"node,omitempty"`
	Attempt int       `json:"attempt,omitempty"`
	Source  Source    `json:"source"`
	Text    string    `json:"text"`
}

// LogEntry returns a line, written now, about the task or, if r names none, its run.
func (r TaskRef) LogEntry(source Source, text string) LogEntry {
	return LogEntry{Time: time.Now(), Task: r.Task, Node: r.Node, Attempt: r.Attempt, Source: source, Text: text}
}

// Source says who wrote a line of the work log.
type Source string

// The writers of the work log.
const (
	FromBody   Source = "body"
	FromAgent  Source = "agent"
	FromPerson Source = "person"
	FromEngine Source = "engine"
)

// Chunk is one piece of a transcript. The chunks of a task's sessions share one stream.
type Chunk struct {
	Time    time.Time `json:"time"`
	Attempt int       `json:"attempt"`
	// Session is the call's key, which is also the manifest row's.
	Session string    `json:"session"`
	Agent   string    `json:"agent"`
	Kind    ChunkKind `json:"kind"`
	// Text is prose, a tool call's title or a tool's output.
	Text string `json:"text,omitempty"`
	// Tool ties a tool call to its result. Input is the call's arguments as JSON text.
	Tool   string `json:"tool,omitempty"`
	Input  string `json:"input,omitempty"`
	Failed bool   `json:"failed,omitempty"`
	// Parent is the tool call that launched the sub-agent which wrote this chunk.
	Parent string `json:"parent,omitempty"`
}

// ChunkKind says what a Chunk is. Neighbouring text or thought chunks of a session read as one.
type ChunkKind string

// The kinds of Chunk.
const (
	ChunkPrompt     ChunkKind = "prompt"
	ChunkText       ChunkKind = "text"
	ChunkThought    ChunkKind = "thought"
	ChunkToolCall   ChunkKind = "tool_call"
	ChunkToolResult ChunkKind = "tool_result"
	// ChunkMessage is a person's message, at the moment of its delivery.
	ChunkMessage ChunkKind = "message"
	// ChunkNotice is a word from Trellis: the session started, was interrupted, ended.
	ChunkNotice ChunkKind = "notice"
)
