// Package limits bounds what users and agents send. Its rules go by shape and
// not by name, so a new kind or field has them from the start.
package limits

// Extent is what a JSON text would cost to decode, beyond its length.
type Extent struct {
	// Depth is how many objects and lists are open at its deepest.
	Depth int
	// Values counts its objects, lists and scalars. An empty object or list counts twice.
	Values int
}

// MaxValues bounds the values in one object, patch or message.
const MaxValues = 50_000

// Measure reads JSON once and allocates nothing, so it can go before any
// library. The text need not be valid.
func Measure(data []byte) Extent {
	e := Extent{Values: 1}
	depth := 0
	for i := 0; i < len(data); i++ {
		switch data[i] {
		case '"':
			i = StringEnd(data, i)
		case ',':
			e.Values++
		case '{', '[':
			depth++
			e.Depth, e.Values = max(e.Depth, depth), e.Values+1
		case '}', ']':
			depth--
		}
	}
	return e
}

// StringEnd returns the index of the quote that closes the JSON string which
// opens at start, or len(data) if none does.
func StringEnd(data []byte, start int) int {
	for i := start + 1; i < len(data); i++ {
		switch data[i] {
		case '\\':
			i++
		case '"':
			return i
		}
	}
	return len(data)
}
