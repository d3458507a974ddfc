package feed

// heldRecord is enough of a record to recognise a repeat, and to make its gone.
type heldRecord struct {
	key, workspace, name, uid, digest string
	label                             Label
	// replay is the number of the latest replay that has given it.
	replay int
}

// heldRecords are those that a subscriber has from one source.
type heldRecords struct {
	records map[string]*heldRecord
	replay  int
	// missing counts those that have not come again since the latest replay began.
	missing int
}

// reset begins a whole replay.
func (h *heldRecords) reset() {
	h.replay++
	h.missing = len(h.records)
}

// apply reports whether a change is news to the subscriber.
func (h *heldRecords) apply(e *Entry) bool {
	before := h.records[e.Key]
	if before != nil && before.replay != h.replay {
		h.missing--
	}
	if e.Gone {
		delete(h.records, e.Key)
		return before != nil
	}
	h.records[e.Key] = &heldRecord{e.Key, e.Workspace, e.Name, e.UID, e.Digest, e.Label, h.replay}
	return before == nil || before.digest != e.Digest
}

func (h *heldRecords) allMissing() (missing []*heldRecord) {
	for _, record := range h.records {
		if record.replay != h.replay {
			missing = append(missing, record)
		}
	}
	return missing
}

// departure says why a record that still exists has left a subscription. It is zero for a deletion.
type departure struct {
	movedTo   *string
	unmatched bool
}

// goneOf writes the gone that a leader would have sent.
func goneOf(record *heldRecord, why departure) []byte {
	header := Header{
		Key: record.key, Workspace: record.workspace, Name: record.name, UID: record.uid,
		Gone: true, MovedTo: why.movedTo, Unmatched: why.unmatched,
	}
	return encode(struct {
		Header
		Label
	}{header, Label{contractOf(record.label.ContractName), record.label.Kind}})
}
