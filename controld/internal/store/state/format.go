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

	"github.com/golang/snappy"

	"golang.org/x/sync/errgroup"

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
	parts := slices.Collect(slices.Chunk(e.Writes, writesPerPart))
	encoded, err := inParallel(parts, func(writes []Write) ([]byte, error) {
		var part bytes.Buffer
		enc := json.NewEncoder(&part)
		for _, w := range writes {
			if err := encodeWrite(enc, w); err != nil {
				return nil, err
			}
		}
		return part.Bytes(), nil
	})
	if err != nil {
		return nil, err
	}
	plain := slices.Concat(slices.Insert(encoded, 0, fmt.Appendln(nil, e.Base))...)
	if len(parts) > 1 && e.Level >= level.Third {
		plain = append([]byte(compressed), snappy.Encode(nil, plain)...)
	}
	return Wrap(key, e.Level, plain), nil
}

// compressed starts an entry of many writes, from format 3. The log's file writes
// a large entry again with each of the next few, which would all be slow.
const compressed = "snappy\n"

// A large entry is encoded and decoded in parts, on every core, since all other writes wait for it.
const writesPerPart, bytesPerPart = 500, 256 << 10

func inParallel[In, Out any](parts []In, convert func(In) (Out, error)) ([]Out, error) {
	results := make([]Out, len(parts))
	if len(parts) == 1 { // Nearly every entry is small, and is spared the hand-over.
		result, err := convert(parts[0])
		return []Out{result}, err
	}
	var work errgroup.Group
	for i, part := range parts {
		work.Go(func() (err error) {
			results[i], err = convert(part)
			return err
		})
	}
	return results, work.Wait()
}

// split cuts encoded writes between two of them. Each value has a line, and no record begins as a storedWrite does.
func split(data []byte) (parts [][]byte) {
	for len(data) > bytesPerPart {
		end := bytes.Index(data[bytesPerPart:], []byte("\n"+`{"t":"`))
		if end < 0 {
			break
		}
		parts, data = append(parts, data[:bytesPerPart+end]), data[bytesPerPart+end:]
	}
	return append(parts, data)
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
	if packed, is := bytes.CutPrefix(plain, []byte(compressed)); is {
		if plain, err = snappy.Decode(nil, packed); err != nil {
			return nil, err
		}
	}
	e, dec := &Entry{Level: int(data[0])}, json.NewDecoder(bytes.NewReader(plain))
	if err := dec.Decode(&e.Base); err != nil {
		return nil, err
	}
	parts, err := inParallel(split(plain[dec.InputOffset():]), func(part []byte) (writes []Write, err error) {
		err = decodeWrites(json.NewDecoder(bytes.NewReader(part)), func(w Write) { writes = append(writes, w) })
		return writes, err
	})
	e.Writes = slices.Concat(parts...)
	return e, err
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
