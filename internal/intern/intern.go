// Package intern numbers distinct values.
package intern

// Table numbers values in order of first appearance. The zero value is empty.
type Table[T comparable] struct {
	// Values is indexed by number.
	Values  []T
	numbers map[T]uint32
}

// Number returns a value's number, and adds the value if it is new.
func (t *Table[T]) Number(value T) uint32 {
	number, known := t.numbers[value]
	if !known {
		if t.numbers == nil {
			t.numbers = map[T]uint32{}
		}
		number = uint32(len(t.Values))
		t.numbers[value], t.Values = number, append(t.Values, value)
	}
	return number
}
