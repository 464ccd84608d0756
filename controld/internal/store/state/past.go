package state

import "strconv"

// Past is an entry of a fleet's history that has given up its template: a later
// entry has the same one, or it is too old to return to.
type Past struct {
	Key
	Revision Revision `json:"revision"`
}

// Pasts are named by PastName.
var Pasts = table[Past]("past").since(3)

// PastName names an entry by its history and its number.
func PastName(h *History, number int64) string { return h.Name + "/" + strconv.FormatInt(number, 10) }
