package protocol

// PayloadLimit is the size in bytes past which a payload is kept in the blob store.
const PayloadLimit = 12 << 10

// Window is the number of activities that a run may have pending. With
// PayloadLimit it keeps a workflow task under Temporal's 4 MB for a request.
const Window = 256

// Transient ends the JSON of a payload that no history will hold. With a mark in
// its metadata instead, Temporal's CLI would print the payload as base64.
const Transient = "\n"
