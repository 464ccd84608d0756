package state

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/skein-fleet/skein/internal/level"
)

// FormatError reports data that a later release wrote. The format of an entry
// or a snapshot is the level that the cluster had when it was written.
type FormatError struct {
	What  string
	Found int
}

func (e *FormatError) Error() string {
	return fmt.Sprintf("%s has format %d, and this skein-controld reads up to format %d; upgrade it", e.What, e.Found, level.Newest)
}

// Both formats are a JSON header and then one JSON value for each write: a
// storedWrite, followed by its record unless it is a delete.
type storedWrite struct {
	Table   string `json:"t"`
	Version uint64 `json:"v,omitempty"`
	Delete  string `json:"d,omitempty"`
}

func encodeWrite(enc *json.Encoder, w Write) error {
	if w.Record == nil {
		return enc.Encode(storedWrite{Table: w.Table, Version: w.Version, Delete: w.Name})
	}
	return errors.Join(enc.Encode(storedWrite{Table: w.Table, Version: w.Version}), enc.Encode(w.Record))
}

func decodeWrites(dec *json.Decoder, each func(Write)) error {
	for {
		var s storedWrite
		if err := dec.Decode(&s); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		empty, ok := newRecord[s.Table]
		if !ok {
			return fmt.Errorf("unknown table %q", s.Table)
		}
		w := Write{Table: s.Table, Version: s.Version, Name: s.Delete}
		if s.Delete == "" {
			w.Record = empty()
			if err := dec.Decode(w.Record); err != nil {
				return fmt.Errorf("%s record: %w", s.Table, err)
			}
			w.Name = w.Record.GetName()
		}
		each(w)
	}
}

// Encode returns the entry as it is stored.
func (e *Entry) Encode(key *ClusterKey) ([]byte, error) {
	var plain bytes.Buffer
	enc := json.NewEncoder(&plain)
	if err := enc.Encode(e.Base); err != nil {
		return nil, err
	}
	for _, w := range e.Writes {
		if err := encodeWrite(enc, w); err != nil {
			return nil, err
		}
	}
	return Wrap(key, e.Level, plain.Bytes()), nil
}

// Wrap returns a format byte followed by the sealed data.
func Wrap(key *ClusterKey, format int, plain []byte) []byte {
	header := []byte{byte(format)}
	return append(header, key.Seal(plain, header)...)
}

// Unwrap reverses Wrap. What names the data in an error.
func Unwrap(key *ClusterKey, what string, data []byte) ([]byte, error) {
	if len(data) == 0 {
		return nil, ErrUnsealed
	}
	if data[0] > level.Newest {
		return nil, &FormatError{what, int(data[0])}
	}
	return key.Open(data[1:], data[:1])
}

// DecodeEntry reverses Encode.
func DecodeEntry(data []byte, key *ClusterKey) (*Entry, error) {
	plain, err := Unwrap(key, "a log entry", data)
	if err != nil {
		return nil, err
	}
	e, dec := &Entry{Level: int(data[0])}, json.NewDecoder(bytes.NewReader(plain))
	if err := dec.Decode(&e.Base); err != nil {
		return nil, err
	}
	return e, decodeWrites(dec, func(w Write) { e.Writes = append(e.Writes, w) })
}

// Save writes every record, unencrypted.
func (v View) Save(w io.Writer) error {
	buffered := bufio.NewWriter(w)
	enc := json.NewEncoder(buffered)
	for _, table := range slices.Sorted(maps.Keys(newRecord)) {
		for _, record := range (Table[Record]{table}).List(v) {
			if err := encodeWrite(enc, Write{Table: table, Record: record}); err != nil {
				return err
			}
		}
	}
	return buffered.Flush()
}

// Load reverses Save.
func Load(r io.Reader) (*Store, error) {
	s := NewStore()
	txn := s.db.Load().Txn(true)
	err := decodeWrites(json.NewDecoder(r), func(w Write) {
		if w.Record != nil {
			s.likeness.share(View{txn: txn}, w.Record)
			write(txn, w)
		}
	})
	txn.Commit()
	return s, err
}
