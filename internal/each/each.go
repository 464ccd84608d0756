// Package each holds the loops over a list that package slices lacks.
package each

import "slices"

// Map returns what f makes of each item. It is nil for an empty list.
func Map[T, U any](list []T, f func(T) U) []U {
	made := slices.Grow([]U(nil), len(list))
	for _, item := range list {
		made = append(made, f(item))
	}
	return made
}

// Where returns a new list of the items that keep accepts. It is nil if there are none.
func Where[T any](list []T, keep func(T) bool) (kept []T) {
	for _, item := range list {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

// Count returns how many items match.
func Count[T any](list []T, matches func(T) bool) int { return len(Where(list, matches)) }

// Find returns the first item that matches, or the zero value and false.
func Find[T any](list []T, matches func(T) bool) (found T, ok bool) {
	if i := slices.IndexFunc(list, matches); i >= 0 {
		return list[i], true
	}
	return found, false
}

// Union returns the list, followed by each item of more that it still lacks. It writes to neither.
func Union[T comparable](list, more []T) []T {
	list = slices.Clip(list)
	for _, item := range more {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}
