package validation

import (
	"bytes"
	"encoding/json"
	"reflect"
	"testing"
)

func FuzzMembersAgreeWithTheStandardLibrary(f *testing.F) {
	for _, seed := range []string{`{}`, `[ ]`, `{ "a\":," : [1, {"b":"]\\"}] , "":null, "\u00e9":{}}`, `[[],"x" ,-1e3,{"a":{}}]`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if data = bytes.TrimSpace(data); !json.Valid(data) {
			return
		}
		object, list := map[string]json.RawMessage{}, []json.RawMessage{}
		if data[0] == '{' || data[0] == '[' {
			for key, value := range members(data) {
				object[key], list = value, append(list, value)
			}
		}
		var wantObject map[string]json.RawMessage
		var wantList []json.RawMessage
		if data[0] == '{' && json.Unmarshal(data, &wantObject) == nil && !reflect.DeepEqual(object, wantObject) ||
			data[0] == '[' && json.Unmarshal(data, &wantList) == nil && !reflect.DeepEqual(list, wantList) {
			t.Errorf("%s gave %s", data, object)
		}
	})
}
