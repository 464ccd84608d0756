package state

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/skein-fleet/skein/internal/level"
)

// fill gives every field a value other than its zero.
func fill(v reflect.Value) {
	moment := time.Unix(1_700_000_000, 0)
	switch at := v.Addr().Interface().(type) {
	case *time.Time:
		*at = moment.UTC()
		return
	case *metav1.Time:
		*at = metav1.NewTime(moment)
		return
	case *metav1.MicroTime:
		*at = metav1.NewMicroTime(moment)
		return
	case *intstr.IntOrString:
		*at = intstr.FromString("7%")
		return
	case *metav1.FieldsV1:
		return
	}
	switch v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			fill(v.Field(i)) // It panics on an unexported field, which would not be stored.
		}
	case reflect.Pointer:
		if v.Type().Elem() != reflect.TypeFor[metav1.FieldsV1]() {
			v.Set(reflect.New(v.Type().Elem()))
			fill(v.Elem())
		}
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0))
	case reflect.Map:
		key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		fill(key)
		fill(value)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(key, value)
	case reflect.String:
		v.SetString("text")
	case reflect.Bool:
		v.SetBool(true)
	default:
		v.Set(reflect.ValueOf(7).Convert(v.Type()))
	}
}

// F19.
func TestEveryFieldOfEveryTableSurvivesTheLogAndASnapshot(t *testing.T) {
	key, entry := NewClusterKey(), new(Entry)
	for table, empty := range newRecord {
		if table != positions.name {
			record := empty()
			fill(reflect.ValueOf(record).Elem())
			entry.Writes = append(entry.Writes, Write{Table: table, Name: record.GetName(), Version: 9, Record: record})
		}
	}
	stored, err := entry.Encode(key)
	if err != nil {
		t.Fatal(err)
	}
	decoded, err := DecodeEntry(stored, key)
	if err != nil {
		t.Fatal(err)
	}
	store, saved := NewStore(), new(bytes.Buffer)
	if err := errors.Join(store.Apply(5, decoded), store.View().Save(saved)); err != nil {
		t.Fatal(err)
	}
	loaded, err := Load(saved)
	if err != nil {
		t.Fatal(err)
	}
	view := loaded.View()
	for _, w := range entry.Writes {
		if got := (Table[Record]{w.Table}).Get(view, w.Name); !reflect.DeepEqual(got, w.Record) {
			t.Errorf("%s came back as\n%+v\nand was\n%+v", w.Table, got, w.Record)
		}
	}
	if view.Index() != 5 || view.Version() != 9 {
		t.Errorf("the state is at index %d and version %d", view.Index(), view.Version())
	}
}

func TestALargeEntryComesBackInOrderAndIsCompressedOnlyFromFormat3(t *testing.T) {
	key, entry := NewClusterKey(), &Entry{Base: 7}
	for i := range 5000 {
		// Text that looks like the start of a write is no place to cut.
		w := Write{Table: Letters.name, Name: fmt.Sprint(i), Version: uint64(8 + i)}
		if i%3 > 0 {
			w.Record = &Letter{Key: Key{Name: w.Name}, ID: "\n" + `{"t":"letter"}`}
		}
		entry.Writes = append(entry.Writes, w)
	}
	for _, entry.Level = range []int{level.Third - 1, level.Third} {
		stored, err := entry.Encode(key)
		if err != nil {
			t.Fatal(err)
		}
		plain, _ := Unwrap(key, "it", stored)
		if asBefore := bytes.HasPrefix(plain, []byte("7\n")); asBefore != (entry.Level < level.Third) || asBefore && len(split(plain)) < 2 {
			t.Errorf("format %d starts with %.10q, and has %d bytes", entry.Level, plain, len(plain))
		}
		if decoded, err := DecodeEntry(stored, key); err != nil || !reflect.DeepEqual(decoded, entry) {
			t.Errorf("format %d does not come back: %v", entry.Level, err)
		}
	}
}

func TestAnEntryOfALaterFormatIsNamedAsSuch(t *testing.T) {
	key := NewClusterKey()
	stored, _ := new(Entry).Encode(key)
	stored[0] = level.Newest + 1
	_, err := DecodeEntry(stored, key)
	if later, ok := errors.AsType[*FormatError](err); !ok || later.Found != level.Newest+1 {
		t.Errorf("got %v", err)
	}
}

func TestAnEntryPlannedFromAnOlderStateChangesNothing(t *testing.T) {
	store := NewStore()
	first, second := store.Draft(), store.Draft()
	Users.Put(first, &User{Key: Key{"first"}})
	Users.Put(second, &User{Key: Key{"second"}})
	if err := store.Apply(1, first.Entry()); err != nil {
		t.Fatal(err)
	}
	if err := store.Apply(2, second.Entry()); !errors.Is(err, ErrStale) || len(Users.List(store.View())) != 1 {
		t.Errorf("got %v and %d users", err, len(Users.List(store.View())))
	}
}

// FuzzLoad reaches the records, which a snapshot's seal keeps from its own fuzzer.
func FuzzLoad(f *testing.F) {
	f.Add([]byte(`{"t":"user"}{"name":"ci","role":"viewer"}{"t":"Machine"}{"metadata":{"name":"m","uid":"u"}}{"t":"user","d":"ci"}`))
	f.Add([]byte(`{"t":"Machine"}null{"t":"group"}{}{"t":"position"}{"index":3}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		store, err := Load(bytes.NewReader(data))
		if err != nil {
			return
		}
		var saved bytes.Buffer
		if store.View().Save(&saved) != nil {
			return
		}
		if _, err := Load(&saved); err != nil {
			t.Errorf("what was saved does not load: %v", err)
		}
	})
}
